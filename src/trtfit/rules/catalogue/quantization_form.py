"""TensorRT quantises symmetrically to INT8, with constant scales. ONNX Runtime's quantiser also writes zero points,
UINT8, and biases in INT32.

`convert` repairs weights and biases in any form. From 8.0 on, it also repairs activations in UINT8 with the zero point
128, which are the same as INT8 with 0. For any other zero point, start from the model before quantisation."""

import onnx_ir as ir

from ...graph.edit import constant, operand
from .. import quantisers
from ..cannot import Cannot
from ..quantisers import DEQUANTIZE, OPS
from ..reading import computed, dtype, rank, size
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_OPS = " ".join(OPS)


def _shifted(node: ir.Node) -> bool:
    zero_point = constant(operand(node, 2))
    return zero_point is not None and bool(zero_point.any())


def _per_channel(node: ir.Node) -> bool:
    return (size(operand(node, 1), 0) or 1) > 1


def _default_axis(node: ir.Node) -> bool:
    return _per_channel(node) and "axis" not in node.attributes and rank(operand(node, 0)) != 1


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    quantisers.rewrite(graph, write, keeps_int8=not _ONLY_SCALED.affects(write.tensorrt))
    if any((fault := RULE.find(node, write.tensorrt)) and fault.kind.blocks for node in graph.all_nodes()):
        raise Cannot("only symmetric 8-bit activations have an exact equivalent, and only from TensorRT 8.0 on")


# fmt: off
_ONLY_SCALED = Fault(_OPS, "{op} becomes a Scale layer, with its scale inverted and without its zero point",
                     kind=Kind.WRONG, until=(8, 0))

RULE = Rule(
    "quantization-form",
    [
        Fault(_OPS, "{op} has a zero point other than 0", _shifted, since=(8, 0), message="zero-point"),
        Fault(_OPS, "{op} stores UINT8", lambda node: quantisers.stored(node) == ir.DataType.UINT8),
        Fault(DEQUANTIZE, "DequantizeLinear reads INT32, as a quantised bias is stored",
              lambda node: dtype(node) == ir.DataType.INT32),
        Fault(_OPS, "{op} has no zero point", lambda node: operand(node, 2) is None, until=(8, 6)),
        Fault(_OPS, "{op}'s scale or zero point is computed, not constant", lambda node: computed(node, 1, 2)),
        Fault(_OPS, "{op} has an axis and a single scale",
              lambda node: "axis" in node.attributes and not _per_channel(node), since=(8, 0), until=(8, 2),
              message="quantization-axis"),
        _ONLY_SCALED,
        Fault(_OPS, "{op} names no axis for its scales, and the first is taken for the second", _default_axis,
              Kind.WRONG, until=(10, 3)),
        Fault(DEQUANTIZE, "DequantizeLinear reads an INT8 constant, where this TensorRT expects FLOAT weights",
              lambda node: dtype(node) == ir.DataType.INT8 and not computed(node, 0), Kind.UNKNOWN, until=(10, 0)),
    ],
    "written as symmetric INT8, or as constants in FLOAT",
    repair_graph=repair_graph,
)
# fmt: on
