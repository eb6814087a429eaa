"""TensorRT has tensors of a few types only, with at most eight axes: no sequences, strings or unsigned words."""

import math

import onnx_ir as ir

from ...core.facts.jetson import Version
from ...graph.edit import static_shape, tensors
from ..reading import is_constant, rank, source
from ..rule import ANY, PORT, Fault, Rule

_KNOWN = {ir.DataType[name] for name in ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL")}
_QUANTIZED = {ir.DataType[name] for name in ("FLOAT8E4M3FN", "INT4", "FLOAT4E2M1", "FLOAT8E8M0")}
_NEWER = {ir.DataType.BFLOAT16, *_QUANTIZED}
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
MAX_RANK = 8


def _stray_quantized(value: ir.Value) -> bool:
    if value.dtype not in _QUANTIZED or value.const_value is not None:
        return False
    neighbours = [value.producer(), *value.consumers()]
    return any(node is not None and node.op_type not in (*_QUANTIZERS, "Constant") for node in neighbours)


def _stray_int8_constant(node: ir.Node) -> bool:
    constants = (value for value in node.inputs if value is not None and value.dtype == ir.DataType.INT8)
    return node.op_type not in _QUANTIZERS and any(map(is_constant, constants))


def _odd_nibbles(node: ir.Node) -> bool:
    data = source(node)
    return data.dtype in _QUANTIZED and data.dtype.bitwidth == 4 and math.prod(static_shape(data) or (0,)) % 2 == 1


def _anywhere(problem: str, types: set[ir.DataType], until: Version | None = None) -> list[Fault]:
    return [
        Fault(PORT, f"an input or output {problem}", until=until, message="type", types=types),
        Fault(ANY, f"a tensor of {{op}} {problem}", until=until, message="type", types=types),
    ]


def _too_many_axes(node: ir.Node) -> bool:
    return (rank(node.outputs[0]) or 0) > MAX_RANK


# fmt: off
RULE = Rule(
    "unsupported-type",
    [
        *_anywhere("has a type that no TensorRT has", set(ir.DataType) - _KNOWN - _NEWER),
        *_anywhere("has a type that came with TensorRT 10", _NEWER, (10, 0)),
        Fault("Clip Mod", "{op} works on INT8", types={ir.DataType.INT8}),
        Fault(ANY, "{op} has an INT8 constant, which is only for quantisation", _stray_int8_constant, since=(10, 0),
              types={ir.DataType.INT8}),
        Fault("Where", "Where chooses between INT8 data and a constant", _stray_int8_constant, until=(8, 4),
              types={ir.DataType.INT8}),
        Fault("DequantizeLinear", "{op} reads an odd number of 4-bit values", _odd_nibbles),
        Fault(ANY, "{op} works on a type that is only for quantisation",
              lambda node: any(map(_stray_quantized, tensors(node))), types=_QUANTIZED),
        Fault("Reshape Unsqueeze Expand Gather Transpose", "{op} makes more than 8 axes", _too_many_axes),
    ],
)
# fmt: on
