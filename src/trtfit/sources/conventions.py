"""What a model file does not state: its family's habits, overruled by the user's flags, and told as assumptions."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal

from annotated_types import Interval

from ..core.spec import InputSpec, Selection, Triple
from ..detector.head.description import Coordinate, Positive
from .hints import Hints

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_Share = Annotated[float, Interval(ge=0, lt=1)]
_FITS = {
    "stretch": "stretched",
    "letterbox": "scaled to fit, centred and padded",
    "corner": "scaled to fit, and padded right and below",
}


@dataclass(frozen=True)
class Conventions:
    """How a family's own code prepares pictures and chooses detections. It is also a part of a head file."""

    channels: str = "rgb"
    # A network value is (pixel - mean) / std, in the order of `channels`.
    mean: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)
    std: tuple[Positive, Positive, Positive] = (255.0, 255.0, 255.0)
    fit: str = "stretch"
    fill: Annotated[float, Interval(ge=0, le=255)] = 114.0
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    antialias: bool = False
    truncate: bool = False
    score_threshold: _Share = 0.25
    iou_threshold: _Share | None = 0.45
    max_detections: Annotated[int, Interval(ge=1, le=10000)] = 300
    best_class_only: bool = False
    class_agnostic: bool = False

    def overruled(self, hints: Hints) -> "Conventions":
        given = {field.name: getattr(hints, field.name, None) for field in fields(self)}
        changed = replace(self, **{name: value for name, value in given.items() if value is not None})
        changed = replace(changed, interpolation="bilinear") if changed.antialias else changed  # the only one that can
        return replace(changed, truncate=self.truncate and changed.fit == self.fit)

    def input(self, width: int, height: int) -> InputSpec:
        mean, std, fill = self.mean, self.std, float(self.fill)
        return InputSpec(
            width,
            height,
            channels=self.channels,
            scale=(1 / std[0], 1 / std[1], 1 / std[2]),
            offset=((0 - mean[0]) / std[0], (0 - mean[1]) / std[1], (0 - mean[2]) / std[2]),
            fit=self.fit,
            fill=(fill, fill, fill),
            interpolation="bilinear" if self.antialias else self.interpolation,
            whole_pixels=True,
            antialias=self.antialias,
            truncate=self.truncate,
        )

    def selection(self) -> Selection:
        cap = self.max_detections
        return Selection(self.score_threshold, self.iou_threshold, cap, cap, self.best_class_only, self.class_agnostic)

    def statements(self) -> dict[str, str]:
        """Each assumption by its topic, with the flags that change it."""
        pixels = f"(pixel - {_show(self.mean)})" if any(self.mean) else "pixel"
        values = f"{pixels} / {_show(self.std)}" if set(self.std) != {1} else pixels if any(self.mean) else "0..255"
        resizing = f"resizing is {self.interpolation}, {'with' if self.antialias else 'without'} antialiasing"
        classes = "only its best class" if self.best_class_only else "every class that passes the threshold"
        texts = {
            "pixels": f"the network takes {self.channels.upper()}, as {values} (--channels, --mean, --std)",
            "fit": f"pictures are {_FITS[self.fit]} (--fit)",
            "resizing": f"{resizing} (--antialias, --no-antialias)",
            "classes": f"a box counts for {classes} (--best-class, --every-class)",
        }
        if self.fit != "stretch":
            size = "rounded down" if self.truncate else "rounded"
            texts["resizing"] = f"{resizing}, to a size {size}; the padding is {self.fill:g} (--antialias, --fill)"
        if self.iou_threshold is not None:
            rivals = "of any class" if self.class_agnostic else "of its class"
            texts["nms"] = (
                f"a box suppresses others {rivals} above an IoU of {self.iou_threshold:g} (--iou-threshold, "
                "--class-agnostic)"
            )
        return texts


def _show(triple: Triple) -> str:
    return f"{triple[0]:g}" if len(set(triple)) == 1 else "[{:g}, {:g}, {:g}]".format(*triple)
