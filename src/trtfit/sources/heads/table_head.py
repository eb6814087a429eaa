"""The head of a model that gives a row for each box. It is written twice, as a graph and in NumPy, to be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...detector import Answer
from ...graph.builder import Builder
from .. import arithmetic
from .columns import Columns


@dataclass(frozen=True)
class TableHead:
    boxes: Columns
    scores: Columns
    corners: bool  # x1, y1, x2, y2; else centre and size
    extent: tuple[int, int]  # the input's width and height in the boxes' units
    objectness: Columns | None = None  # what the scores are still to be multiplied by
    activation: str | None = None  # "sigmoid" or "softmax", where the model leaves that out
    background: str | None = None  # "first" or "last", where a score column is no class
    first_id: int = 0

    @property
    def tensors(self) -> list[ir.Value]:
        """What the trunk must give."""
        return list(dict.fromkeys(part.value for part in (self.boxes, self.scores, self.objectness) if part))

    @property
    def class_ids(self) -> range:
        return range(self.first_id, self.first_id + len(self.scores) - (self.background is not None))

    def decode(self, build: Builder, raw: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
        given = dict(zip(self.tensors, raw, strict=True))
        boxes = self._emit_boxes(build, given[self.boxes.value])
        if self.extent != (1, 1):
            boxes = build.op("Mul", boxes, (1 / np.array([[self.extent * 2]])).astype(np.float32))
        scores = self.scores.emit(build, given[self.scores.value])
        if self.activation:
            scores = (
                build.op("Softmax", scores, axis=2) if self.activation == "softmax" else build.op("Sigmoid", scores)
            )
        if self.objectness:
            scores = build.op("Mul", scores, self.objectness.emit(build, given[self.objectness.value]))
        if self.background:
            first = int(self.background == "first")
            scores = build.slice(scores, 2, first, first + len(self.class_ids))
        return boxes, scores

    def compute(self, tensors: Mapping[str, np.ndarray]) -> Answer:
        """From the model's tensors by name."""
        boxes, scores = (part.of(tensors[part.value.name or ""]) for part in (self.boxes, self.scores))
        if self.activation:
            scores = arithmetic.softmax(scores) if self.activation == "softmax" else arithmetic.sigmoid(scores)
        if self.objectness:
            scores = scores * self.objectness.of(tensors[self.objectness.value.name or ""])
        if self.background:
            scores = np.delete(scores, 0 if self.background == "first" else -1, axis=1)
        return Answer(self._compute_boxes(boxes) / np.array(self.extent * 2, np.float32), scores)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "table",
            "rows": self.boxes.rows,
            "box_coding": "corners" if self.corners else "centre and size",
            "box_units": "fraction" if self.extent == (1, 1) else "pixel",
            "objectness": self.objectness is not None,
            "activation": self.activation,
            "background": self.background,
        }

    def _emit_boxes(self, build: Builder, tensor: ir.Value) -> ir.Value:
        if self.corners:
            return self.boxes.emit(build, tensor)
        return build.corners(self.boxes.part(0, 2).emit(build, tensor), self.boxes.part(2).emit(build, tensor))

    def _compute_boxes(self, boxes: np.ndarray) -> np.ndarray:
        return boxes if self.corners else arithmetic.corners(boxes)
