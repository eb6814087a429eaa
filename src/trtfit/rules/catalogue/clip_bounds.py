"""Before 8.2, Clip's bounds must be constants, and are read as FP32 whatever their type."""

import numpy as np
import onnx_ir as ir

from ...graph.edit import operand
from ..reading import FLOATS, attribute, computed, dtype, opset, redefined, setting, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    if opset(node) < 11:
        limit = float(np.finfo(write.like(data, 0).dtype).max)
        low, high = attribute(node, "min", -limit), attribute(node, "max", limit)
        return write.op("Clip", data, max(low, -limit), min(high, limit))
    if data.dtype in FLOATS and RULE.find(node, write.tensorrt) is None and not _crossed(node):
        return write.op("Clip", *node.inputs)
    for op, bound in (("Max", operand(node, 1)), ("Min", operand(node, 2))):
        if bound is not None:
            data = write.op(op, data, bound) if data.dtype in FLOATS else pick(write, op, data, bound)
    return data


def pick(write: Writer, op: str, first: ir.Value, second: ir.Value | float) -> ir.Value:
    """Max or Min for integers, which opset 11 lacks."""
    return write.op("Where", write.op("Less" if op == "Max" else "Greater", first, second), second, first)


def _crossed(node: ir.Node) -> bool:
    low, high = setting(node, "min", 1), setting(node, "max", 2)
    return bool(low and high and low > high)


# fmt: off
RULE = Rule(
    "clip-bounds",
    [
        Fault("Clip", "Clip's bounds are computed", lambda node: computed(node, 1, 2), until=(8, 2), message="clip"),
        Fault("Clip", "Clip has an empty last input", lambda node: len(node.inputs) > 1 and node.inputs[-1] is None,
              until=(8, 0), message="clip"),
        Fault("Clip", "Clip's only bound is an empty input", lambda node: list(node.inputs[1:]) == [None], since=(8, 0),
              until=(10, 3), message="clip"),
        Fault("Clip", "Clip works on integers", lambda node: dtype(node) not in (*FLOATS, None), until=(8, 2),
              message="int-activation"),
        Fault("Clip", "Clip's FLOAT16 bounds are read as FP32",
              lambda node: ir.DataType.FLOAT16 in (dtype(node, 1), dtype(node, 2)), Kind.WRONG, until=(8, 2)),
    ],
    "written as Max and Min",
    repair,
    respells=redefined("Clip"),
)
# fmt: on
