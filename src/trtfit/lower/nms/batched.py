"""The `BatchedNMS_TRT` and `BatchedNMSDynamic_TRT` plugins."""

import onnx_ir as ir

from ...graph.builder import Builder
from .stage import PLUGIN_DOMAIN, Detections, Task, eligible_scores, plugin_obstacle

STATIC_PLUGIN, DYNAMIC_PLUGIN = "BatchedNMS_TRT", "BatchedNMSDynamic_TRT"
_TOP_K = 1024  # the plugin allows 4096, at which small GPUs are reported to fail


def obstacle(task: Task) -> str | None:
    if task.batch.dynamic and not task.target.tensorrt.dynamic_batched_nms:
        return "that version of the plugin needs a fixed batch"
    if task.rows < task.selection.max_detections and task.classes > 1 and not task.selection.best_class_only:
        return f"the plugin would stop at {task.rows} detections, as many as the model has boxes"
    return plugin_obstacle(task, class_agnostic=False)


def candidates(task: Task) -> int:
    """Of each class."""
    return _TOP_K


def emit(build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> Detections:
    dynamic = task.target.tensorrt.dynamic_batched_nms
    top_k = min(_TOP_K, task.rows)  # more than the boxes reads past their end before 8.4
    size = min(task.selection.max_detections, top_k)  # more than top_k writes nothing
    # TensorRT 7.1 aborts unless every field is given.
    fields = {
        "shareLocation": 1,
        "backgroundLabelId": -1,
        "numClasses": task.classes,
        "topK": top_k,
        "keepTopK": size,
        "scoreThreshold": float(task.selection.score_threshold),
        "iouThreshold": float(task.selection.iou_threshold or 0),
        "isNormalized": 1,  # 0 would add a pixel to every side
        "clipBoxes": 0,
        "scoreBits": 16,
        "caffeSemantics": 1,
        "plugin_version": "1",
    }
    operands = [build.reshape(boxes, 0, task.rows, 1, 4), eligible_scores(build, scores, task)]
    plugin = DYNAMIC_PLUGIN if dynamic else STATIC_PLUGIN
    count, boxes, scores, classes = build.node(plugin, operands, fields, 4, PLUGIN_DOMAIN)
    return Detections(count, boxes, scores, classes, size, ir.DataType.FLOAT, flat_count=not dynamic)
