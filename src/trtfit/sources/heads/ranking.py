"""Looks behind the TopK that ends an NMS-free model, for the boxes and scores that it chooses from.

The cut loses nothing, since the bundle ranks the same scores. It spares old TensorRT versions the Mod and
GatherElements nodes, and the INT8 builder of 10.3 a tail that crashes it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...detector.head.in_numpy import corners
from .columns import Columns, Listing, listings, tables
from .tail import Tail, Values


@dataclass(frozen=True)
class Ranking:
    """The model's own list of its best detections."""

    listed: Listing
    best_class_only: bool
    makes_corners: bool  # the boxes that it chooses from are centres and sizes, and the listed ones are not
    more: Columns | None = None  # of the rows that it chooses from: what it lists behind each class


def behind_top_k(model: ir.Model) -> tuple[Columns, Columns, Ranking] | None:
    """The boxes and scores that, ranked, give the model's outputs."""
    forms = listings(list(model.graph.outputs), wider=True)
    listed = list(dict.fromkeys(part.value for form in forms for part in form))
    nodes = Tail(model, listed).nodes
    if not any(node.op_type == "TopK" for node in nodes):
        return None
    inner = [table for node in reversed(nodes) for value in node.outputs for table in tables(value)]
    inner = [table for table in inner if table.value.dtype == ir.DataType.FLOAT and not table.value.is_graph_output()]
    inner.sort(key=lambda table: -table.rows)  # a first TopK may leave a shorter table that ranks alike
    tail = Tail(model, [*listed, *(table.value for table in inner)])
    seen = tail.run(tail.inputs, spread=1)
    return next(filter(None, (_explain(form, inner, seen) for form in forms)), None)


def _explain(listed: Listing, inner: list[Columns], seen: Values) -> tuple[Columns, Columns, Ranking] | None:
    listed_boxes = listed.boxes.of(seen[listed.boxes.value])
    for scores, rows, best_only in _rankable(inner, seen, listed.scores, listed.classes):
        for boxes in (table for table in inner if (table.rows, len(table)) == (scores.rows, 4)):
            picked = boxes.of(seen[boxes.value])[rows]
            for makes_corners in (False, True):
                if _mostly(np.isclose(corners(picked) if makes_corners else picked, listed_boxes, atol=1e-4)):
                    more = _more(listed, [table for table in inner if table.rows == scores.rows], rows, seen)
                    if more is not None or listed.classes.stop == listed.classes.width:
                        return boxes, scores, Ranking(listed, best_only, makes_corners, more)
    return None


def _more(listed: Listing, inner: list[Columns], rows: np.ndarray, seen: Values) -> Columns | None:
    behind = listed.classes.part(1, listed.classes.width - listed.classes.start)
    wanted = behind.of(seen[behind.value])
    alike = (table for table in inner if len(table) == len(behind))
    return next((table for table in alike if _mostly(table.of(seen[table.value])[rows] == wanted)), None)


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
