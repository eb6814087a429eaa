"""ONNX lets a Conv leave `kernel_shape` out. Where the kernel is no constant, as behind a DequantizeLinear,
TensorRT's parser needs it."""

import onnx_ir as ir

from ..reading import computed, needed_shape, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    attributes = dict(node.attributes, kernel_shape=needed_shape(source(node, 1))[2:])
    return write.node("Conv", node.inputs, attributes)[0]


def _unstated(node: ir.Node) -> bool:
    return computed(node, 1) and "kernel_shape" not in node.attributes


_PROBLEM = "Conv has a computed kernel and no kernel_shape"

RULE = Rule(
    "kernel-shape",
    [
        Fault("Conv", _PROBLEM, _unstated, since=(8, 0), until=(10, 2), message="kernel-shape"),
        Fault("Conv", _PROBLEM + ", which 10.1 still refuses", _unstated, Kind.UNKNOWN, since=(10, 2), rtx=False),
    ],
    "kernel_shape written out",
    repair,
)
