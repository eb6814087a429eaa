"""What a model file does not state: its family's habits, overruled by the user's flags, and told as assumptions."""

from dataclasses import dataclass

from ..board.manifest import Claim
from ..board.spec import InputSpec, Selection, Triple
from .lifted import Hints

_FITS = {
    "stretch": "stretched",
    "letterbox": "scaled to fit, centred and padded with {:g}",
    "corner": "scaled to fit and padded right and below with {:g}",
}


@dataclass(frozen=True)
class Conventions:
    """How a family's own code prepares pictures and chooses detections."""

    channels: str = "rgb"
    mean: Triple = (0.0, 0.0, 0.0)  # network value = (pixel - mean) / std, in the order of `channels`
    std: Triple = (255.0, 255.0, 255.0)
    fit: str = "stretch"
    fill: float = 114.0
    score_threshold: float = 0.25
    iou_threshold: float | None = 0.45
    max_detections: int = 300
    best_class_only: bool = False

    def input(self, width: int, height: int, hints: Hints) -> InputSpec:
        mean, std = hints.mean or self.mean, hints.std or self.std
        fill = float(self.fill if hints.fill is None else hints.fill)
        return InputSpec(
            width,
            height,
            channels=hints.channels or self.channels,
            scale=(1 / std[0], 1 / std[1], 1 / std[2]),
            offset=((0 - mean[0]) / std[0], (0 - mean[1]) / std[1], (0 - mean[2]) / std[2]),
            fit=hints.fit or self.fit,
            fill=(fill, fill, fill),
            whole_pixels=True,
        )

    def selection(self, hints: Hints) -> Selection:
        best_only = self.best_class_only if hints.best_class_only is None else hints.best_class_only
        return Selection(self.score_threshold, self.iou_threshold, self.max_detections, self.max_detections, best_only)

    def claims(self, hints: Hints) -> list[Claim]:
        """Each assumption, with the flags that change it."""
        spec, selection = self.input(1, 1, hints), self.selection(hints)
        mean, std = hints.mean or self.mean, hints.std or self.std
        pixels = f"(pixel - {_show(mean)})" if any(mean) else "pixel"
        values = f"{pixels} / {_show(std)}" if set(std) != {1} else pixels if any(mean) else "0..255"
        classes = "only its best class" if selection.best_class_only else "every class that passes the threshold"
        texts = [
            f"the network takes {spec.channels.upper()}, as {values} (--channels, --mean, --std)",
            f"pictures are {_FITS[spec.fit].format(spec.fill[0])} (--fit, --fill)",
            f"a box counts for {classes} (--best-class, --every-class)",
        ]
        return [Claim("assumed", text) for text in texts]


def _show(triple: Triple) -> str:
    return f"{triple[0]:g}" if len(set(triple)) == 1 else "[{:g}, {:g}, {:g}]".format(*triple)
