"""Looks behind the TopK that ends an NMS-free model, for the boxes and scores that it chooses from.

The cut loses nothing, since the bundle ranks the same scores. It spares old TensorRT versions the Mod and
GatherElements nodes, and the INT8 builder of 10.3 a tail that crashes it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..arithmetic import corners
from .columns import Columns, tables
from .tail import Tail, Values


@dataclass(frozen=True)
class Ranking:
    """The model's own list of its best detections."""

    boxes: Columns
    scores: Columns
    classes: Columns
    best_class_only: bool
    makes_corners: bool  # the boxes that it chooses from are centres and sizes, and the listed ones are not


def behind_top_k(model: ir.Model) -> tuple[Columns, Columns, Ranking] | None:
    """The boxes and scores that, ranked, give the model's outputs."""
    listed = _listed(list(model.graph.outputs))
    if listed is None:
        return None
    nodes = Tail(model, list(model.graph.outputs)).nodes
    if not any(node.op_type == "TopK" for node in nodes):
        return None
    inner = [table for node in reversed(nodes) for value in node.outputs for table in tables(value)]
    inner = [table for table in inner if table.value.dtype == ir.DataType.FLOAT and not table.value.is_graph_output()]
    inner.sort(key=lambda table: -table.rows)  # a first TopK may leave a shorter table that ranks alike
    tail = Tail(model, [*model.graph.outputs, *(table.value for table in inner)])
    seen = tail.run(tail.inputs, spread=1)
    listed_boxes = listed[0].of(seen[listed[0].value])
    for scores, rows, best_only in _rankable(inner, seen, *listed[1:]):
        for boxes in (table for table in inner if (table.rows, len(table)) == (scores.rows, 4)):
            picked = boxes.of(seen[boxes.value])[rows]
            for makes_corners in (False, True):
                if _mostly(np.isclose(corners(picked) if makes_corners else picked, listed_boxes, atol=1e-4)):
                    return boxes, scores, Ranking(*listed, best_only, makes_corners)
    return None


def _listed(outputs: list[ir.Value]) -> tuple[Columns, Columns, Columns] | None:
    """Boxes, scores and classes: one table of six columns, or three tensors."""
    views = [next((table for table in tables(value) if not table.transposed), None) for value in outputs]
    found = [table for table in views if table is not None]
    if len(views) == len(found) == 1 and len(found[0]) == 6:
        return found[0].part(0, 4), found[0].part(4, 5), found[0].part(5)
    for boxes, scores, classes in itertools.permutations(found, 3) if len(views) == 3 else ():
        fit = (len(boxes), len(scores), len(classes)) == (4, 1, 1) and boxes.rows == scores.rows == classes.rows
        if fit and classes.value.dtype is not None and classes.value.dtype.is_integer():
            return boxes, scores, classes
    return None


def _rankable(
    inner: list[Columns], seen: Values, scores: Columns, classes: Columns
) -> Iterator[tuple[Columns, np.ndarray, bool]]:
    """Each table whose best entries are the listed ones, with their rows, and whether a row counts only once."""
    listed_scores, listed_classes = (part.of(seen[part.value]).ravel() for part in (scores, classes))
    count = scores.rows
    for table, best_only in itertools.product(inner, (False, True)):
        data = table.of(seen[table.value])
        if data.size < count or data.max() != listed_scores[0]:
            continue
        pool = np.where(data == data.max(axis=1, keepdims=True), data, -np.inf) if best_only else data
        rows, columns = np.unravel_index(np.argsort(-pool, axis=None, kind="stable")[:count], data.shape)
        if np.array_equal(data[rows, columns], listed_scores) and _mostly(columns == listed_classes):
            yield table, rows, best_only


def _mostly(agrees: np.ndarray) -> bool:
    """Equal scores may be listed in either order."""
    return bool(agrees.mean() > 0.9)
