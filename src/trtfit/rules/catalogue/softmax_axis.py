"""Up to opset 12, Softmax flattens all axes from its own on; from 13 it works along that one axis. TensorRT 7 always
flattens, which gives the same only for the last axis. TensorRT 8 does not flatten it, and then cannot take a vector."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import attribute, needed_rank, opset, rank, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_OPS = ("Softmax", "LogSoftmax", "Hardmax")


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, axis = source(node), attribute(node, "axis", -1)
    if rank(data) == 1:
        row = write.op(node.op_type, write.with_axes("Unsqueeze", data, [0]), axis=1)
        return write.with_axes("Squeeze", row, [0])
    last = write.op(node.op_type, write.swap_with_last(data, axis), axis=needed_rank(data) - 1)
    return write.swap_with_last(last, axis)


def _flattening_differs(node: ir.Node) -> bool:
    if opset(node) < 13:
        return False
    data, count = operand(node, 0), rank(operand(node, 0))
    if not count:
        return attribute(node, "axis") != -1
    meant, first = attribute(node, "axis", -1) % count, attribute(node, "axis", 1)
    return first >= count or any(size(data, axis) != 1 for axis in range(first % count, count) if axis != meant)


def _of_a_vector(node: ir.Node) -> bool:
    return opset(node) >= 13 and rank(operand(node, 0)) == 1


# fmt: off
RULE = Rule(
    "softmax-axis",
    [
        Fault("Softmax LogSoftmax", "{op} of opset 13 is flattened, as in older opsets", _flattening_differs,
              Kind.WRONG, until=(8, 0)),
        Fault("Softmax LogSoftmax", "{op} works on one axis alone, and its layer needs two", _of_a_vector, since=(8, 0),
              until=(8, 6)),
        Fault("Softmax LogSoftmax", "{op} works on one axis alone, and its layer may need two", _of_a_vector,
              Kind.UNKNOWN, since=(8, 6), until=(10, 0)),
    ],
    "its axis moved to the end and back, or a second axis added",
    repair,
    respells=lambda node, version: node.op_type in _OPS and version < 13 and _flattening_differs(node),
)
# fmt: on
