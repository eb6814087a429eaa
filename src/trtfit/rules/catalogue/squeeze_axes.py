"""Opset 13 moved the axes of Squeeze and Unsqueeze from an attribute to an input. TensorRT 7 looks for the
attribute, and the exception that it throws ends the process."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import dynamic, needed_setting, needed_shape, redefined, source
from ..rule import Fault, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    if write.opset >= 13 and operand(node, 1) is not None:
        return write.op(node.op_type, *node.inputs)
    axes = needed_setting(node, "axes", 1)
    if not axes and node.op_type == "Squeeze":
        axes = [axis for axis, length in enumerate(needed_shape(data)) if length == 1]
    if not axes:
        return data
    if data.shape is not None:
        count = len(data.shape) + (len(axes) if node.op_type == "Unsqueeze" else 0)
        axes = sorted(axis % count for axis in axes)
    return write.with_axes(node.op_type, data, axes)


def _open_ended(node: ir.Node) -> bool:
    return "axes" not in node.attributes and operand(node, 1) is None and dynamic(operand(node, 0))


# fmt: off
RULE = Rule(
    "squeeze-axes",
    [
        Fault("Squeeze Unsqueeze", "no axes attribute on {op}, which kills the process",
              lambda node: "axes" not in node.attributes, until=(8, 0), message="axes"),
        Fault("Squeeze", "Squeeze has no axes and a dynamic shape", _open_ended, since=(8, 0),
              message="squeeze-dynamic"),
    ],
    "axes written out in the form that the target reads",
    repair,
    respells=redefined("Squeeze Unsqueeze"),
)
# fmt: on
