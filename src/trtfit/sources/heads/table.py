"""Where a model's boxes and scores were found, and how they are written."""

from dataclasses import dataclass
from typing import Any, Literal

import onnx_ir as ir

from ...core.spec import KEYPOINTS
from ...detector.head.description import Activation, Angle, Boxes, Head, Keypoints, Masks, Objectness, Priors, Scores
from .columns import Columns


@dataclass(frozen=True)
class Extra:
    """The columns that hold keypoints in the boxes' units, an angle, or mask weights."""

    kind: str
    columns: Columns
    point_size: int = 0
    prototypes: ir.Value | None = None
    clip: bool = False


@dataclass(frozen=True)
class Table:
    boxes: Columns
    scores: Columns
    corners: bool  # x1, y1, x2, y2; else centre and size
    extent: tuple[int, int]  # the input's width and height in the boxes' units
    objectness: Columns | None = None  # what the scores are still to be multiplied by
    activation: Activation = "none"  # where the model leaves that out
    background: Literal["first", "last"] | None = None  # where a score column is no class
    first_id: int = 0
    priors: Priors | None = None  # where the boxes are offsets from these, and their sizes logarithms
    extra: Extra | None = None

    @property
    def tensors(self) -> list[ir.Value]:
        """What the trunk must give."""
        parts = self.boxes, self.scores, self.objectness, self.extra and self.extra.columns
        prototypes = [self.extra.prototypes] if self.extra and self.extra.prototypes is not None else []
        return list(dict.fromkeys([*(part.value for part in parts if part), *prototypes]))

    @property
    def class_ids(self) -> range:
        return range(self.first_id, self.first_id + len(self.scores) - (self.background is not None))

    @property
    def coding(self) -> str:
        """In words."""
        units = "fractions" if self.extent == (1, 1) else "pixels"
        return f"{'offsets from cells' if self.priors else 'corners' if self.corners else 'centre and size'} in {units}"

    def describe(self) -> Head:
        scores = Scores(
            **_source(self.scores),
            count=len(self.scores),
            activation=self.activation,
            background=self.background,
            first_id=self.first_id,
        )
        objectness = Objectness(**_source(self.objectness)) if self.objectness else None
        return Head(self._boxes(), scores, objectness, self.priors, **self._extra())

    def _extra(self) -> dict[str, Any]:
        if (extra := self.extra) is None:
            return {}
        source = _source(extra.columns)
        if extra.kind == KEYPOINTS:
            count, confidence = len(extra.columns) // extra.point_size, "none" if extra.point_size == 3 else None
            source |= {"count": count, "confidence": confidence, "units": self._boxes().units, "clip": extra.clip}
            return {"keypoints": Keypoints(**source)}
        if extra.prototypes is not None:
            return {"masks": Masks(**source, prototypes=extra.prototypes.name or "")}
        return {"angle": Angle(**source)}

    def _boxes(self) -> Boxes:
        if self.priors:
            return Boxes(**_source(self.boxes), coding="offsets", variances=(1, 1, 1, 1))
        return Boxes(
            **_source(self.boxes),
            coding="corners" if self.corners else "centre_size",
            units="fractions" if self.extent == (1, 1) else "pixels",
        )


def _source(columns: Columns) -> dict[str, Any]:
    layout = "columns" if columns.transposed else "rows"
    return {"outputs": (columns.value.name,), "layout": layout, "column": columns.start}
