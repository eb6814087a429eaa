"""Brings the NMS plugins of other people's exports to the form that trtfit's references of them run."""

from typing import Any

import onnx_ir as ir

from ....core.bundle.manifest import Claim
from ....graph.builder import Builder
from ....graph.edit import upstream
from ....graph.plugins import PLUGINS

_EFFICIENT = "EfficientNMS_TRT"
_DEFAULTS = {"background_class": -1, "score_activation": 0, "box_coding": 0, "backgroundLabelId": -1, "clipBoxes": 1}
_INT, _FLOAT = ir.DataType.INT32, ir.DataType.FLOAT
_TYPES = {_EFFICIENT: (_INT, _FLOAT, _FLOAT, _INT), "TRTBatchedNMS": (_FLOAT, _INT)}  # of outputs; else BatchedNMS's
_UNNORMALISED = "its plugin adds a pixel to each side when it measures an overlap, and the bundle does not"


def with_plain_scores(model: ir.Model) -> ir.Model:
    """With the sigmoid that a plugin may apply as a node of its own."""
    model = model.clone()
    for node in list(model.graph):
        if node.op_type == _EFFICIENT and node.attributes.get_int("score_activation") and len(node.inputs) > 1:
            node.replace_input_with(1, Builder(model.graph, "plugin/").op("Sigmoid", node.inputs[1]))
            node.attributes["score_activation"] = ir.AttrInt64("score_activation", 0)
            model.graph.sort()
    return model


def make_runnable(post: ir.Model, corners: bool) -> list[Claim]:
    """Fills in what the node leaves out. `corners` is how the boxes that it is given are truly written."""
    claims = []
    for node in (node for node in post.graph if node.op_type in PLUGINS):
        fields = _DEFAULTS | {name: _single(attribute.value) for name, attribute in node.attributes.items()}
        direct = node.inputs[0] is not None and node.inputs[0].is_graph_input()
        if node.op_type == _EFFICIENT and direct and bool(fields["box_coding"]) == corners:
            truly = "corners" if corners else "centres and sizes"
            text = (
                f"its plugin has box_coding={fields['box_coding']}, yet is given {truly}; the bundle reads them as that"
            )
            claims.append(Claim("approximate", text))
            fields["box_coding"] = int(not corners)
        if not fields.get("isNormalized", 1) or not fields.get("is_normalized", 1):
            claims.append(Claim("approximate", _UNNORMALISED))
        fields["isNormalized"] = 1
        for value in (value for later in post.graph if node in upstream(later.outputs) for value in later.outputs):
            value.type = value.shape = None  # exporters only guess at them
        for value, dtype in zip(node.outputs, _TYPES.get(node.op_type, (_INT, _FLOAT, _FLOAT, _FLOAT)), strict=False):
            value.type = ir.TensorType(dtype)
        node.attributes.clear()
        node.attributes.update({each.name: each for each in ir.convenience.convert_attributes(fields)})
    return claims


def _single(value: Any) -> Any:
    """YOLOv7 writes some numbers as lists of one."""
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
