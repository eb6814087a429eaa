"""TensorRT's pools have no dilation and give no indices. Before 8.5, an average pads both sides alike, or the end by
one more."""

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ..reading import attribute, given, needed_size, source, used
from ..rule import Cannot, Fault, Rule
from ..writer import Writer

_POOLS = "MaxPool AveragePool LpPool"


def _dilated(node: ir.Node) -> bool:
    return not set(attribute(node, "dilations", ())) <= {1}


def _lopsided(node: ir.Node) -> bool:
    pads = attribute(node, "pads", ())
    return any(end - start not in (0, 1) for start, end in zip(pads[:2], pads[len(pads) // 2 :], strict=False))


def _padded_first(node: ir.Node, write: Writer) -> ir.Value:
    """The zeros then count, so a window that overlaps them is scaled up again."""
    data, pads, kernel = source(node), list(attribute(node, "pads")), attribute(node, "kernel_shape")
    count = len(kernel)
    padded = write.op("Pad", data, integers(0, 0, *pads[:count], 0, 0, *pads[count:]))
    strides = attribute(node, "strides", [1] * count)
    pooled = write.op("AveragePool", padded, kernel_shape=kernel, strides=strides)
    if attribute(node, "count_include_pad", 0):
        return pooled
    factor = np.ones((1, 1))
    for axis, (width, stride) in enumerate(zip(kernel, strides, strict=True)):
        inside = np.pad(np.ones(needed_size(data, axis + 2)), pads[axis::count])
        factor = np.multiply.outer(factor, width / np.convolve(inside, np.ones(width), "valid")[::stride].clip(1))
    return write.op("Mul", pooled, write.like(data, factor))


def repair(node: ir.Node, write: Writer) -> ir.Value:
    if node.op_type == "AveragePool" and not _dilated(node) and not attribute(node, "ceil_mode", 0):
        return _padded_first(node, write)
    if not given(node, 1) or used(node, 1):
        raise Cannot("it has no equivalent in other operators")
    return write.node(node.op_type, node.inputs, dict(node.attributes), 1, node.version)[0]


# fmt: off
RULE = Rule(
    "pool-form",
    [
        Fault("MaxPool", "MaxPool also gives its indices", lambda node: given(node, 1), message="pool-indices"),
        Fault(_POOLS, "{op} is dilated", _dilated, message="pool-dilation"),
        Fault("AveragePool", "AveragePool pads its two sides unevenly", _lopsided, until=(8, 5)),
    ],
    "unread indices dropped, and uneven padding done by a Pad",
    repair,
)
# fmt: on
