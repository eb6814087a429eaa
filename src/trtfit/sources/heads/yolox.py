"""YOLOX, whose export leaves decoding to the user unless it is told otherwise."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from .. import arithmetic
from ..conventions import Conventions
from .evidence import Evidence
from .family import WITH_OBJECTNESS, Family, class_columns, decoded_head
from .table_head import TableHead


@dataclass(frozen=True)
class UndecodedHead(TableHead):
    """Centres are in cells from their cell's corner, and sizes are logarithms of cells."""

    places: np.ndarray = field(kw_only=True)  # [N, 2] each row's cell
    strides: np.ndarray = field(kw_only=True)  # [N, 1]

    def describe(self) -> dict[str, Any]:
        strides = list(dict.fromkeys(self.strides.ravel().tolist()))
        return {**super().describe(), "box_coding": "offsets from cells", "strides": strides}

    def _emit_boxes(self, build: Builder, tensor: ir.Value) -> ir.Value:
        origins, strides = (part[None].astype(np.float32) for part in (self.places * self.strides, self.strides))
        offsets, logarithms = self.boxes.part(0, 2).emit(build, tensor), self.boxes.part(2).emit(build, tensor)
        centres = build.op("Add", build.op("Mul", offsets, strides), origins)
        return build.corners(centres, build.op("Mul", build.op("Exp", logarithms), strides))

    def _compute_boxes(self, boxes: np.ndarray) -> np.ndarray:
        in_cells = np.hstack([boxes[:, :2] + self.places, np.exp(boxes[:, 2:])])
        return arithmetic.corners((in_cells * self.strides).astype(np.float32))


def _read(found: Evidence) -> TableHead | None:
    if found.cells is None or found.anchored or found.ranking or (found.grid is not None and found.grid.from_middle):
        return None
    if not found.boxes_are_raw:
        return decoded_head(found, WITH_OBJECTNESS)
    columns, counts = class_columns(found, WITH_OBJECTNESS), found.cells.counts
    strides = 2 ** np.round(np.log2(found.size[0] / counts[:, :1])).astype(int)
    if columns is None or not found.boxes_are_untouched or (-(-np.array(found.size) // strides) != counts).any():
        return None
    if not found.in_layer_order(columns[0]):
        return None
    return UndecodedHead(
        found.boxes, columns[0], False, found.size, columns[1], places=found.cells.places, strides=strides
    )


def _shows(found: Evidence) -> bool:
    return (found.one_table or found.best_class is not None) and (found.boxes_are_raw or found.grid is not None)


YOLOX = Family(
    "yolox",
    "YOLOX",
    Conventions(channels="bgr", std=(1, 1, 1), fit="corner", truncate=True, best_class_only=True),
    "one table of boxes, objectness and classes, with a row for each cell",
    _read,
    _shows,
)
