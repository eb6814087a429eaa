"""Looks behind the ArgMax of a model that gives each box one score and one label, as DeepStream-Yolo's exports do.

The cut loses nothing, since the bundle picks the same class. It keeps --every-class possible, and the proof whole.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...graph.edit import upstream
from .columns import Columns, Listing, listings, tables
from .tail import Tail, Values


@dataclass(frozen=True)
class BestClass:
    listed: Listing
    boxes: Columns
    classes: Columns
    objectness: Columns | None  # what the best class's score is multiplied by afterwards


def behind_arg_max(model: ir.Model) -> BestClass | None:
    """The boxes and class scores that give the model's outputs."""
    forms = listings(list(model.graph.outputs))
    nodes = Tail(model, list(model.graph.outputs)).nodes if forms else []
    picks = {node for node in nodes if node.op_type == "ArgMax"}
    if not picks:
        return None
    floats = [value for node in reversed(nodes) for value in node.outputs if value.dtype == ir.DataType.FLOAT]
    inner = [table for value in floats for table in tables(value) if table.rows in {form.boxes.rows for form in forms}]
    inner = [table for table in inner if not picks & upstream([table.value])]
    tail = Tail(model, [*model.graph.outputs, *(table.value for table in inner)])
    seen = tail.run(tail.inputs, spread=1)
    ranked = [table for table in inner if any(node.inputs[0] is table.value for node in picks)]
    found = (_explain(form, classes, inner, seen) for form in forms for classes in ranked)
    return next(filter(None, found), None)


def _explain(listed: Listing, classes: Columns, inner: list[Columns], seen: Values) -> BestClass | None:
    boxes, scores, labels, table = (part.of(seen[part.value]) for part in (*listed, classes))
    if len(table) != len(labels) or (table.argmax(axis=1) == labels.ravel()).mean() < 0.999:
        return None
    inner = [each for each in inner if each.rows == classes.rows]
    wide = (each.part(0, 4) for each in inner if len(each) >= 4)
    own_boxes = next((each for each in wide if np.array_equal(each.of(seen[each.value]), boxes)), None)
    best = table.max(axis=1, keepdims=True)
    if own_boxes is None:
        return None
    if np.array_equal(best, scores):
        return BestClass(listed, own_boxes, classes, None)
    for each in inner:
        fits = np.isclose(each.of(seen[each.value]) * best, scores, 1e-5, 1e-9).all(axis=0)
        if fits.any():
            return BestClass(listed, own_boxes, classes, each.part(int(fits.argmax()), int(fits.argmax()) + 1))
    constant = np.ptp(scores / best) < 1e-6  # YOLOv6's objectness of 1, once it has been folded
    return BestClass(listed, own_boxes, classes, None) if constant and np.allclose(best, scores) else None
