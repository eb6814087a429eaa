"""TensorRT imports Attention and TensorScatter from 10.16 on, in their plainer forms. `convert` writes out the
others, and every Attention, since few fit a fused kernel."""

import onnx_ir as ir

from ...graph.edit import operand
from .. import equivalents
from ..reading import attribute, rank, size
from ..rule import Fault, Kind, Rule

_SINCE = (10, 16)


def _other_value_size(node: ir.Node) -> bool:
    sizes = size(operand(node, 1), -1), size(operand(node, 2), -1)
    return None not in sizes and sizes[0] != sizes[1]


def _short_mask(node: ir.Node) -> bool:
    keys = size(operand(node, 1), -2)
    return keys is not None and size(operand(node, 3), -1) not in (None, 1, keys)


# fmt: off
RULE = Rule(
    "attention-form",
    [
        Fault("Attention", "Attention has more than one output", lambda node: len(node.outputs) > 1, since=_SINCE),
        Fault("Attention", "Attention sets softcap or softmax_precision",
              lambda node: attribute(node, "softcap", 0) or "softmax_precision" in node.attributes, since=_SINCE),
        Fault("Attention", "Attention is causal and has a mask",
              lambda node: attribute(node, "is_causal", 0) and operand(node, 3) is not None, since=_SINCE),
        Fault("Attention", "Attention's keys and values differ in size", _other_value_size, since=_SINCE),
        Fault("Attention", "Attention's mask is shorter than its keys", _short_mask, since=_SINCE),
        Fault("Attention", "Attention builds only where a fused kernel fits its types and sizes", kind=Kind.UNKNOWN,
              since=_SINCE),
        Fault("TensorScatter", "TensorScatter is circular, or does not work on four axes",
              lambda node: attribute(node, "mode", "linear") != "linear" or rank(operand(node, 0)) not in (4, None),
              since=_SINCE),
    ],
    "written in other operators",
    equivalents.write_out,
)
# fmt: on
