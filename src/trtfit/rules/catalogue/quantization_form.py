"""TensorRT quantises symmetrically to INT8, with constant scales. ONNX Runtime's quantiser defaults to UINT8 with a
zero point: start from the FLOAT model instead."""

import onnx_ir as ir

from ...graph.edit import constant, operand
from ..reading import computed, dtype
from ..rule import Fault, Rule

_OPS = "QuantizeLinear DequantizeLinear"


def _stored(node: ir.Node) -> ir.DataType | None:
    return node.outputs[0].dtype if node.op_type == "QuantizeLinear" else dtype(node)


def _shifted(node: ir.Node) -> bool:
    zero_point = constant(operand(node, 2))
    return zero_point is not None and bool(zero_point.any())


# fmt: off
RULE = Rule(
    "quantization-form",
    [
        Fault(_OPS, "{op} has a zero point other than 0", _shifted, since=(8, 0), message="zero-point"),
        Fault(_OPS, "{op} stores UINT8", lambda node: _stored(node) == ir.DataType.UINT8),
        Fault(_OPS, "{op} has no zero point", lambda node: operand(node, 2) is None, until=(8, 6)),
        Fault(_OPS, "{op}'s scale or zero point is computed, not constant", lambda node: computed(node, 1, 2)),
    ],
)
# fmt: on
