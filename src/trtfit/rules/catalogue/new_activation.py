"""HardSwish, Mish and Gelu became ONNX operators after most Jetsons got their last TensorRT."""

import math

import onnx_ir as ir

from ...graph.nodes import schema
from ..reading import attribute, source
from ..rule import Rule, missing
from ..writer import Writer

_OPS = "HardSwish Mish Gelu Swish"


def repair(node: ir.Node, write: Writer) -> ir.Value:
    x = source(node)
    if node.op_type == "HardSwish":
        gate = write.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    elif node.op_type == "Mish":
        gate = write.op("Tanh", write.op("Softplus", x))
    elif node.op_type == "Swish":
        alpha = attribute(node, "alpha", 1.0)
        gate = write.op("Sigmoid", x if alpha == 1 else write.op("Mul", x, alpha))
    else:
        gate = write.op("Add", write.op("Mul", _odd_part_of_gelu(node, write), 0.5), 0.5)
    return write.op("Mul", x, gate)


def _odd_part_of_gelu(node: ir.Node, write: Writer) -> ir.Value:
    x = source(node)
    if attribute(node, "approximate", "none") != "tanh":
        return write.op("Erf", write.op("Mul", x, math.sqrt(0.5)))
    factor = math.sqrt(2 / math.pi)
    slope = write.op("Add", write.op("Mul", write.op("Mul", x, x), 0.044715 * factor), factor)
    return write.op("Tanh", write.op("Mul", x, slope))


RULE = Rule(
    "new-activation",
    missing(_OPS),
    "written out in older operators",
    repair,
    respells=lambda node, version: node.op_type in _OPS.split() and schema(node.op_type, version) is None,
)
