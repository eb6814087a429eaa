"""The `EfficientNMS_TRT` plugin."""

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from .stage import PLUGIN_DOMAIN, Detections, Task, eligible_scores, plugin_obstacle

PLUGIN = "EfficientNMS_TRT"
_FIRST_BIG_GPU = (7, 0)


def obstacle(task: Task) -> str | None:
    tensorrt, board = task.target.tensorrt, task.target.board
    if tensorrt.efficient_nms_needs_big_gpu and board and board.capability < _FIRST_BIG_GPU:
        return f"that version of the plugin asks for more threads than a {board.title} has"
    return plugin_obstacle(task, tensorrt.efficient_nms_class_agnostic)


def candidates(task: Task) -> int:
    """The plugin's own limit differs by version and GPU; this is the lowest that may apply."""
    board = task.target.board
    small_gpu = board.capability < _FIRST_BIG_GPU if board else not task.target.tensorrt.strongly_typed
    return 2000 if small_gpu else 4096


def emit(build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> Detections:
    selection, tensorrt = task.selection, task.target.tensorrt
    scores = eligible_scores(build, scores, task)
    if tensorrt.efficient_nms_needs_logits:
        scores = build.clip(scores, 1e-7, 1 - 1e-7)
        scores = build.op("Log", build.op("Div", scores, build.op("Sub", 1.0, scores)))
    fields = {
        # The plugin compares with >=, the frameworks with >.
        "score_threshold": _just_above(max(selection.score_threshold, 1e-6)),
        "iou_threshold": _just_above(selection.iou_threshold or 0),
        "max_output_boxes": selection.max_detections,
        "background_class": -1,
        "score_activation": int(tensorrt.efficient_nms_needs_logits),
        "box_coding": 0,
        "plugin_version": "1",
    }
    if tensorrt.efficient_nms_class_agnostic:
        fields["class_agnostic"] = int(selection.class_agnostic)
    count, boxes, scores, classes = build.node(PLUGIN, [boxes, scores], fields, 4, PLUGIN_DOMAIN)
    return Detections(count, boxes, scores, classes, selection.max_detections, ir.DataType.INT32)


def _just_above(number: float) -> float:
    return float(np.nextafter(np.float32(number), np.float32(2)))
