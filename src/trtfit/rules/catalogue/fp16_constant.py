"""A constant beyond 65504 becomes infinite in an FP16 engine, and arithmetic on it gives NaN. Keep that layer in
FP32."""

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant, stays_fp32
from ..rule import Fault, Kind, Rule

_LARGEST = float(np.finfo(np.float16).max)


def _overflows(node: ir.Node) -> bool:
    if stays_fp32(node):
        return False
    constants = (constant(value) for value in node.inputs if value is not None and value.dtype == ir.DataType.FLOAT)
    return any(data is not None and _LARGEST < np.abs(data).max(initial=0) < np.inf for data in constants)


RULE = Rule(
    "fp16-constant",
    [Fault("Add Sub Mul Div Conv Gemm MatMul", "{op} has a constant beyond FP16's range", _overflows, Kind.FP16)],
)
