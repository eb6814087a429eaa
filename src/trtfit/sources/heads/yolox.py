"""YOLOX, whose export leaves decoding to the user unless it is told otherwise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from .. import arithmetic
from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead

_STRIDES = ((8, 16, 32), (8, 16, 32, 64))


@dataclass(frozen=True)
class UndecodedHead(TableHead):
    """Centres are in cells from their cell's corner, and sizes are logarithms of cells."""

    strides: tuple[int, ...] = ()

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "box_coding": "offsets from cells", "strides": list(self.strides)}

    def _emit_boxes(self, build: Builder, tensor: ir.Value) -> ir.Value:
        cells = [
            (column * stride, row * stride, stride)
            for stride in self.strides
            for row, column in np.ndindex(_cells(self.extent, stride))
        ]
        origins, strides = (part.copy() for part in np.split(np.array([cells], np.float32), [2], axis=2))
        offsets, logarithms = self.boxes.part(0, 2).emit(build, tensor), self.boxes.part(2).emit(build, tensor)
        centres = build.op("Add", build.op("Mul", offsets, strides), origins)
        return build.corners(centres, build.op("Mul", build.op("Exp", logarithms), strides))

    def _compute_boxes(self, boxes: np.ndarray) -> np.ndarray:
        levels = []
        for stride in self.strides:
            rows, columns = _cells(self.extent, stride)
            level, boxes = boxes[: rows * columns], boxes[rows * columns :]
            row, column = np.divmod(np.arange(len(level)), columns)
            levels.append(stride * np.column_stack([level[:, 0] + column, level[:, 1] + row, np.exp(level[:, 2:])]))
        return arithmetic.corners(np.concatenate(levels).astype(np.float32))


def _cells(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """Rows and columns."""
    return -(-size[1] // stride), -(-size[0] // stride)


def _read(found: Evidence) -> TableHead | None:
    if not found.one_table or found.probabilities < 2:
        return None
    if not found.boxes_are_raw:
        return probability_head(found, corners=False, pixels=True, objectness=True)
    for strides in _STRIDES:
        if sum(np.prod(_cells(found.size, stride)) for stride in strides) == found.boxes.rows:
            scores = found.scores.part(0, found.probabilities)
            return UndecodedHead(found.boxes, scores, False, found.size, objectness=True, strides=strides)
    return None


def _shows(found: Evidence) -> bool:
    grid = found.grid
    return (
        found.boxes_are_raw or (grid is not None and not grid.from_middle and not grid.anchored)
    ) and found.has_objectness


YOLOX = Family(
    "yolox",
    "YOLOX",
    Conventions(channels="bgr", std=(1, 1, 1), fit="corner", best_class_only=True),
    "one table of boxes, objectness and classes, with a row for each cell",
    _read,
    _shows,
)
