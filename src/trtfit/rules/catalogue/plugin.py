"""A node that is no ONNX operator is looked up among the plugins by its name, whatever its domain. The stock NMS
plugins have traps of their own."""

import onnx_ir as ir

from ...core.facts.operators import PLUGIN_SINCE, PLUGIN_UNTIL, is_plugin
from ...graph.edit import operand
from ..reading import attribute, dynamic, rank, size
from ..rule import ANY, Fault, Kind, Rule

_BATCHED, _EFFICIENT = "BatchedNMS_TRT BatchedNMSDynamic_TRT", "EfficientNMS_TRT"
_BATCHED_FIELDS = {
    *("shareLocation", "backgroundLabelId", "numClasses", "topK", "keepTopK", "isNormalized", "clipBoxes"),
    *("scoreThreshold", "iouThreshold"),
}
_EFFICIENT_FIELDS = {
    *("score_threshold", "iou_threshold", "max_output_boxes", "background_class", "score_activation", "box_coding")
}
_NAMES = [name for name in PLUGIN_SINCE if is_plugin(name)]


def _absent() -> list[Fault]:
    problem = "the stock library has no plugin {op}"
    faults = [Fault(name, problem, until=PLUGIN_SINCE[name], message="missing") for name in _NAMES]
    faults += [
        Fault(name, problem, since=PLUGIN_UNTIL[name], message="missing") for name in _NAMES if name in PLUGIN_UNTIL
    ]
    return [*faults, Fault(" ".join(_NAMES), problem, until=(7, 1), message="missing", rtx=True)]


def _shared_boxes_have_four_axes(node: ir.Node) -> bool:
    return rank(operand(node, 0)) == 4 and size(operand(node, 0), 2) == 1 and size(operand(node, 1), 2) != 1


def _top_k_over_boxes(node: ir.Node) -> bool:
    return bool(attribute(node, "topK", 0) > (size(operand(node, 0), 1) or 2**31))


# fmt: off
RULE = Rule(
    "plugin",
    [
        *_absent(),
        Fault(_BATCHED, "{op} lacks a field, which kills the process",
              lambda node: _BATCHED_FIELDS - set(node.attributes), until=(8, 0), message="plugin-field"),
        Fault(_EFFICIENT, "{op} lacks a field", lambda node: _EFFICIENT_FIELDS - set(node.attributes), since=(8, 6)),
        Fault("BatchedNMS_TRT NMS_TRT", "{op} gets a dynamic shape",
              lambda node: any(dynamic(value) and size(value, 0) is None for value in node.inputs),
              message="plugin-shape"),
        Fault(_BATCHED, "{op}'s boxes do not have four axes", lambda node: rank(operand(node, 0)) not in (4, None)),
        Fault(_BATCHED, "{op}'s topK is over 4096", lambda node: attribute(node, "topK", 0) > 4096),
        Fault(_EFFICIENT, "{op}'s shared boxes have four axes, which kills the process", _shared_boxes_have_four_axes,
              until=(8, 2)),
        Fault(_BATCHED, "{op}'s keepTopK is over its topK, so it writes no detections",
              lambda node: attribute(node, "keepTopK", 0) > attribute(node, "topK", 0), Kind.WRONG),
        Fault(_BATCHED, "{op}'s topK is over the number of boxes, so it reads past them", _top_k_over_boxes, Kind.WRONG,
              until=(8, 4)),
        Fault(_EFFICIENT, "{op}'s class_agnostic is ignored", lambda node: attribute(node, "class_agnostic", 0),
              Kind.WRONG, until=(8, 6)),
        Fault(_EFFICIENT, "{op} is fed probabilities, and returns scores 1 too low",
              lambda node: not attribute(node, "score_activation", 0), Kind.FP16, until=(8, 4)),
        Fault(ANY, "the fields and shapes that the plugin {op} needs are not known here",
              lambda node: is_plugin(node.op_type) and "NMS" not in node.op_type, Kind.UNKNOWN),
    ],
)
# fmt: on
