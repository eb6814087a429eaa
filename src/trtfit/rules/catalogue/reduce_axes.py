"""Opset 13 moved ReduceSum's axes to an input, and opset 18 those of the other reductions. Parsers from before each
change find no axes, and reduce over all of them."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import REDUCTIONS, attribute, computed, needed_setting, rank, redefined, setting, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer

# What is left of a reduction over no axes.
_WITHOUT_AXES = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log"}


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, keepdims = source(node), attribute(node, "keepdims", 1)
    axes = [] if size(operand(node, 1), 0) == 0 else needed_setting(node, "axes", 1)
    if axes:
        return write.with_axes(node.op_type, data, axes, keepdims=keepdims)
    if not attribute(node, "noop_with_empty_axes", 0):
        return write.op(node.op_type, data, keepdims=keepdims)
    if node.op_type == "ReduceSumSquare":
        return write.op("Mul", data, data)
    return write.op(_WITHOUT_AXES.get(node.op_type, "Identity"), data)


def _some_axes(node: ir.Node) -> bool:
    if operand(node, 1) is None or _no_axes(node):
        return False
    return computed(node, 1) or len(setting(node, "axes", 1) or ()) != rank(operand(node, 0))


def _no_axes(node: ir.Node) -> bool:
    return "axes" not in node.attributes and (operand(node, 1) is None or size(operand(node, 1), 0) == 0)


_IGNORED = "{op}'s axes input is ignored, and every axis is reduced"

# fmt: off
RULE = Rule(
    "reduce-axes",
    [
        Fault("ReduceSum", _IGNORED, _some_axes, Kind.WRONG, until=(8, 0)),
        Fault(REDUCTIONS.replace("ReduceSum ", ""), _IGNORED, _some_axes, Kind.WRONG, until=(10, 0)),
        Fault(REDUCTIONS, "{op}'s noop_with_empty_axes is ignored",
              lambda node: attribute(node, "noop_with_empty_axes", 0) and _no_axes(node), Kind.WRONG, until=(10, 0)),
    ],
    "axes written out in the form that the target reads",
    repair,
    respells=redefined(REDUCTIONS),
)
# fmt: on
