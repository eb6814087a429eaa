"""YOLOv5's and v7's decoding, written anew from their last convolutions.

Their exports copy the whole table of boxes and classes several times over. Listed cell by cell, not anchor by anchor,
it takes one transposition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...detector import decoder
from ...graph.builder import Builder
from ...graph.edit import static_shape
from ..anchor_table import split_maps
from .evidence import Evidence
from .table_head import TableHead

_SATURATING = 40.0  # its sigmoid is 1, and that of its negative 0
_ROUNDING = 1e-5


@dataclass(frozen=True)
class AnchorMapHead:
    """The constants are [1, N, 2], in fractions of the input."""

    table: TableHead  # what the export makes of the maps
    tensors: list[ir.Value]  # each [1, anchors * (5 + classes), rows, columns], in the table's order
    order: np.ndarray  # [N]: each box's row in the table
    starts: np.ndarray  # a centre is start + span * sigmoid
    spans: np.ndarray
    largest: np.ndarray  # a size is largest * sigmoid**2

    def decode(self, build: Builder, raw: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
        rows = [math.prod(_layout(value, 5 + len(self.table.class_ids))) for value in self.tensors]
        parts = split_maps(build, raw, rows, len(self.table.class_ids))
        places, roots, objectness, classes = (build.op("Sigmoid", part) for part in parts)
        centres = build.op("Add", build.op("Mul", places, self.spans), self.starts)
        sizes = build.op("Mul", build.op("Mul", roots, roots), self.largest)
        return build.corners(centres, sizes), build.op("Mul", classes, objectness)

    def describe(self) -> dict[str, Any]:
        return self.table.describe()


def rewritten(found: Evidence, table: TableHead) -> AnchorMapHead | None:
    """None unless it computes what the export's own decoding does."""
    maps, width = found.tail.inputs, 5 + len(table.class_ids)
    rows = [math.prod(_layout(value, width)) for value in maps]
    if not (found.squares_sizes and all(rows) and sum(rows) == table.boxes.rows):
        return None
    first_rows = [found.tail.moved(table.boxes, run).argmax() for run in found.tail.one_at_a_time]
    ordered = [maps[index] for index in np.argsort(first_rows)]
    order = _cell_by_cell([_layout(value, width) for value in ordered])
    assert found.grid
    (starts, _), (ends, largest) = (
        [part[None, order].astype(np.float32) for part in found.grid.centres_and_sizes(found.boxes_at(at), found.size)]
        for at in (-_SATURATING, _SATURATING)
    )
    head = AnchorMapHead(table, ordered, order, starts, ends - starts, largest)
    return head if _agrees(head, found) else None


def _layout(value: ir.Value, width: int) -> tuple[int, int]:
    """Anchors and cells; zeros if it is no such map."""
    shape = static_shape(value) or ()
    if len(shape) != 4 or shape[0] != 1 or shape[1] % width or value.dtype != ir.DataType.FLOAT:
        return 0, 0
    return shape[1] // width, shape[2] * shape[3]


def _cell_by_cell(layouts: Sequence[tuple[int, int]]) -> np.ndarray:
    order: list[int] = []
    for anchors, cells in layouts:
        order += (len(order) + np.arange(anchors * cells).reshape(anchors, cells).T).ravel().tolist()
    return np.array(order)


def _agrees(head: AnchorMapHead, found: Evidence) -> bool:
    noise = found.tail.noise(found.tail.inputs)
    boxes, scores = decoder(head, head.tensors)([noise[value] for value in head.tensors])
    theirs = head.table.compute({value.name or "": data for value, data in found.tail.wild.items()})
    pairs = (boxes, theirs.boxes), (scores, theirs.scores)
    return all(np.allclose(new[0], old[head.order], _ROUNDING, _ROUNDING) for new, old in pairs)
