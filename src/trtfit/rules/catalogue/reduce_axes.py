"""Opset 13 moved ReduceSum's axes to an input, and opset 18 those of the other reductions. Parsers from before each
change find no axes, and reduce over all of them."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import REDUCTIONS, attribute, computed, needed_setting, rank, redefined, setting, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer

SUMS = "ReduceSum ReduceLogSum"  # one importer reads both
OTHERS = " ".join(op for op in REDUCTIONS.split() if op not in SUMS.split())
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
    """Whether it has an axes input, and gives something else than a reduction of all axes would."""
    if operand(node, 1) is None or _no_axes(node):
        return False
    data, count = operand(node, 0), rank(operand(node, 0))
    if not count or size(operand(node, 1), 0) == count:
        return count is None
    if computed(node, 1) or not attribute(node, "keepdims", 1):
        return True
    reduced = {axis % count for axis in setting(node, "axes", 1) or ()}
    return any(size(data, axis) != 1 for axis in range(count) if axis not in reduced)


def _no_axes(node: ir.Node) -> bool:
    return "axes" not in node.attributes and (operand(node, 1) is None or size(operand(node, 1), 0) == 0)


_IGNORED = "{op}'s axes input is ignored, and every axis is reduced"

# fmt: off
RULE = Rule(
    "reduce-axes",
    [
        Fault(SUMS, "{op} has an empty list of axes", lambda node: setting(node, "axes", 1) == [],
              since=(8, 0), until=(10, 0), message="no-axes"),
        Fault(SUMS, _IGNORED, _some_axes, Kind.WRONG, until=(8, 0)),
        Fault(OTHERS, _IGNORED, _some_axes, Kind.WRONG, until=(10, 0)),
        Fault(REDUCTIONS, "{op}'s noop_with_empty_axes is ignored",
              lambda node: attribute(node, "noop_with_empty_axes", 0) and _no_axes(node), Kind.WRONG, until=(10, 0)),
    ],
    "axes written out in the form that the target reads",
    repair,
    respells=redefined(REDUCTIONS),
)
# fmt: on
