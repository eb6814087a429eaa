"""YOLOv5's and v7's head, described from their last convolutions on.

Their exports copy the whole table of boxes and classes several times over. Listed cell by cell, not anchor by anchor,
it takes one transposition.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...core.comparing.tolerances import REFITTED
from ...core.steps.selecting import Candidates
from ...detector.head import in_numpy
from ...detector.head.binding import bind
from ...detector.head.description import Boxes, Head, Level, Objectness, Priors, Scores
from ...graph.edit import static_shape
from .cells import grid_of
from .evidence import Evidence
from .table import Table
from .tail import Values

_SATURATING = 40.0  # its sigmoid is 1


class Refitted(NamedTuple):
    head: Head
    tensors: list[ir.Value]  # each [1, anchors * (5 + classes), rows, columns], in the table's order
    order: np.ndarray  # [N]: each box's row in the table


def describe(outputs: tuple[str | int, ...], levels: Sequence[Level]) -> Head:
    return Head(
        Boxes(outputs, "maps", coding="cells", centre="sigmoid", size="sigmoid_square"),
        Scores(outputs, "maps", 5, activation="sigmoid"),
        Objectness(outputs, "maps", 4, "sigmoid"),
        Priors(tuple(levels)),
    )


def rewritten(found: Evidence, table: Table) -> Refitted | None:
    """None unless it computes what the export's own decoding does."""
    maps, width = found.tail.inputs, 5 + len(table.class_ids)
    rows = [math.prod(_layout(value, width)) for value in maps]
    if not (found.squares_sizes and all(rows) and sum(rows) == table.boxes.rows):
        return None
    first_rows = [found.tail.moved(table.boxes, run).argmax() for run in found.tail.one_at_a_time]
    ordered = [maps[index] for index in np.argsort(first_rows)]
    layouts = [_layout(value, width) for value in ordered]
    order = _cell_by_cell(layouts)
    assert found.grid
    largest = found.grid.centres_and_sizes(found.boxes_at(_SATURATING), found.size)[1][order] * found.size
    levels, first = [], 0
    for value, (anchors, cells) in zip(ordered, layouts, strict=True):
        sizes = tuple((float(f"{w / 4:.7g}"), float(f"{h / 4:.7g}")) for w, h in largest[first : first + anchors])
        columns, lines = grid_of(value)
        levels.append(Level(cells=(columns, lines), anchors=sizes, centre_range=2))
        first += anchors * cells
    refitted = Refitted(describe(tuple(value.name or "" for value in ordered), levels), ordered, order)
    return refitted if _agrees(refitted, table, found) else None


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


def _agrees(refitted: Refitted, table: Table, found: Evidence) -> bool:
    def decoded(head: Head, tensors: Sequence[ir.Value], data: Values) -> Candidates:
        shapes = {value.name or "": data[value].shape for value in tensors}
        return in_numpy.decode(bind(head, shapes, found.size), [data[value] for value in tensors])

    ours = decoded(refitted.head, refitted.tensors, found.tail.noise(found.tail.inputs))
    theirs = decoded(table.describe(), table.tensors, found.tail.wild)
    return all(np.allclose(new, old[refitted.order], REFITTED, REFITTED) for new, old in zip(ours, theirs, strict=True))
