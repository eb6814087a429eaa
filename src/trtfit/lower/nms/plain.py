"""Select and Gather from standard operators with static shapes.

The best candidates are sorted, and a matrix says which suppresses which. "Keep what no kept box suppresses" is then
repeated; after n rounds it equals greedy NMS wherever no chain of suppression is longer than n.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder, integers
from .stage import Detections, Task, step

ROUNDS = 16
_CANDIDATES = 1024  # the most that every TensorRT's TopK takes
_INT32, _FLOAT = ir.DataType.INT32, ir.DataType.FLOAT


def obstacle(task: Task) -> str | None:
    return None


def candidates(task: Task) -> int:
    return _CANDIDATES


def emit(build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> Detections:
    picked = _select(build, boxes, scores, task)
    size = picked.size
    real = step(build, build.reshape(picked.scores, 0, size, 1))  # the places past the last detection get zeros
    boxes = build.op("Mul", _gather(build, boxes, picked.rows, task, task.rows, 4), real)
    classes = build.op("Cast", build.reshape(build.op("Mul", picked.classes, real), 0, size), to=_INT32)
    # On three axes, since 8.2's parser would turn a product of two matrices into a fully connected layer.
    found = build.reshape(build.op("MatMul", np.ones((1, 1, size), np.float32), real), 0, 1)
    return Detections(build.op("Cast", found, to=_INT32), boxes, picked.scores, classes, size, _INT32, rows=picked.rows)


class _Picks(NamedTuple):
    """Places in the table, best first."""

    rows: ir.Value  # int32 [B, size]
    classes: ir.Value  # float [B, size, 1]
    scores: ir.Value  # [B, size]
    size: int


def _select(build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> _Picks:
    """Those past the last detection have a score of 0."""
    selection = task.selection
    rows, classes, scores, count = _best_candidates(build, scores, task)
    keep = eligible = step(build, build.op("Sub", build.reshape(scores, 0, 1, count), selection.score_threshold))
    ranks = np.arange(count, dtype=np.float32)
    earlier = build.clip(build.op("Sub", ranks[None, None], ranks[None, :, None]), 0, 1)
    rivals = earlier
    if task.classes > 1:
        gaps = build.op("Abs", build.op("Sub", classes, build.reshape(classes, 0, 1, count)))
        rivals = build.op("Relu", build.op("Sub", earlier, gaps))
    if selection.iou_threshold is not None:
        overlapping = _overlapping(
            build, _gather(build, boxes, rows, task, task.rows, 4), count, selection.iou_threshold
        )
        suppresses = build.op("Mul", overlapping, earlier if selection.class_agnostic else rivals)
        for _ in range(ROUNDS):
            keep = build.op("Relu", build.op("Sub", eligible, build.op("MatMul", keep, suppresses)))
    if selection.max_per_class < selection.max_detections:
        room = build.op("Sub", float(selection.max_per_class), build.op("MatMul", keep, rivals))
        keep = build.op("Mul", keep, build.clip(room, 0, 1))

    size = min(selection.max_detections, count)
    scores, order = _top_k(build, build.op("Mul", scores, build.reshape(keep, 0, count)), size)
    return _Picks(
        _among(build, rows, order, task, count, size), _gather(build, classes, order, task, count, 1), scores, size
    )


def _best_candidates(build: Builder, scores: ir.Value, task: Task) -> _Picks:
    count = min(_CANDIDATES, task.rows)
    # The best pairs of box and class all lie among the best boxes, and two small sorts beat one large one.
    best, rows = _top_k(build, build.reshape(build.reduce_max(scores, 2), 0, task.rows), count)
    if task.classes == 1:
        return _Picks(rows, build.op("Mul", build.reshape(best, 0, count, 1), 0.0), best, count)
    scores = _gather(build, scores, rows, task, task.rows, task.classes)
    if task.selection.best_class_only:
        return _Picks(rows, build.op("Cast", build.op("ArgMax", scores, axis=2, keepdims=1), to=_FLOAT), best, count)
    pairs = min(_CANDIDATES, count * task.classes)
    best, places = _top_k(build, build.reshape(scores, 0, count * task.classes), pairs)
    width = np.full((1, 1), task.classes, np.int32)  # integers, since FP16 cannot count this far
    ranks = build.op("Div", places, width)
    classes = build.op("Cast", build.op("Sub", places, build.op("Mul", ranks, width)), to=_FLOAT)
    return _Picks(_among(build, rows, ranks, task, count, pairs), build.reshape(classes, 0, pairs, 1), best, pairs)


def _overlapping(build: Builder, boxes: ir.Value, count: int, threshold: float) -> ir.Value:
    """[B, K, K]: 1 where two boxes' IoU is above the threshold."""
    # One infinite box would turn every sum into NaN. The factor keeps small areas above FP16's floor, for a consumer
    # that builds all of it in FP16.
    boxes = build.op("Mul", build.clip(boxes, -1e15, 1e15), 16.0)
    x1, y1, x2, y2 = (build.slice(boxes, 2, index, index + 1) for index in range(4))

    def pairwise(op_type: str, column: ir.Value) -> ir.Value:
        return build.op(op_type, column, build.reshape(column, 0, 1, count))

    def area(left: ir.Value, top: ir.Value, right: ir.Value, bottom: ir.Value) -> ir.Value:
        sides = (build.op("Relu", build.op("Sub", *ends)) for ends in ((right, left), (bottom, top)))
        return build.op("Mul", *sides)

    shared = area(pairwise("Max", x1), pairwise("Max", y1), pairwise("Min", x2), pairwise("Min", y2))
    limit = pairwise("Add", build.op("Mul", area(x1, y1, x2, y2), threshold / (1 + threshold)))
    return step(build, build.op("Sub", shared, limit))


def _top_k(build: Builder, values: ir.Value, count: int) -> tuple[ir.Value, ir.Value]:
    best, places = build.node("TopK", [values, integers(count)], {"axis": 1}, 2)
    return best, build.op("Cast", places, to=_INT32)


def _among(build: Builder, rows: ir.Value, ranks: ir.Value, task: Task, count: int, size: int) -> ir.Value:
    """Of each picture's `rows` [B, count], those at its `ranks` [B, size]."""
    return build.reshape(_gather(build, rows, ranks, task, count, 1), 0, size)


def _gather(build: Builder, table: ir.Value, rows: ir.Value, task: Task, height: int, width: int) -> ir.Value:
    """Each picture's `rows` [B, K] of its `table` [B, height, width]. TensorRT 7 has only the plain Gather."""
    batch = task.batch
    if batch.max > 1:
        starts = build.constant(np.arange(batch.max, dtype=np.int32)[:, None] * height)
        if batch.dynamic:
            starts = build.op("Slice", starts, integers(0), build.slice(build.op("Shape", rows), 0, 0, 1), integers(0))
        rows = build.op("Add", rows, starts)
    return build.op("Gather", build.reshape(table, -1 if batch.dynamic else batch.max * height, width), rows, axis=0)
