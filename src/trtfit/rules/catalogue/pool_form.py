"""TensorRT's pools have no dilation and give no indices. Before 8.5, an average pads both sides alike, or the end by
one more. With `ceil_mode`, it keeps a last window that lies wholly in the padding, which ONNX drops."""

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ..cannot import Cannot
from ..reading import attribute, given, needed_size, size, source, used
from ..rule import Fault, Kind, Rule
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


def _rounded_up(node: ir.Node) -> list[tuple[int, bool]]:
    """For each axis: how far `ceil_mode` reaches past the padded end, and whether that window starts past the data."""
    kernel = attribute(node, "kernel_shape", ()) if attribute(node, "ceil_mode", 0) else ()
    count, found = len(kernel), []
    pads, strides = attribute(node, "pads", [0] * 2 * count), attribute(node, "strides", [1] * count)
    for axis, (width, stride, start, end) in enumerate(zip(kernel, strides, pads, pads[count:], strict=False)):
        length = size(operand(node, 0), axis + 2)
        if length is None:
            return []
        over = -(length + start + end - width) % stride
        found.append((over, over > 0 and length + start + end + over - width >= length + start))
    return found


def _idle_window(node: ir.Node) -> bool:
    return any(idle for _, idle in _rounded_up(node))


def _rounded_down(node: ir.Node, write: Writer) -> ir.Value:
    """The other axes get as padding what `ceil_mode` gave them."""
    more = [0 if idle else over for over, idle in _rounded_up(node)]
    if any(more) and node.op_type != "MaxPool":
        raise Cannot("it rounds up along one axis, and not along another")
    node.outputs[0].shape = None  # before opset 22, ONNX's shape inference counts that window too
    pads = np.add(attribute(node, "pads", 0), [0] * len(more) + more).tolist()
    return write.node(
        node.op_type, node.inputs, {**node.attributes, "ceil_mode": 0, "pads": pads}, 1, opset=node.version
    )[0]


def repair(node: ir.Node, write: Writer) -> ir.Value:
    if _idle_window(node) and not _dilated(node) and not used(node, 1):
        return _rounded_down(node, write)
    if node.op_type == "AveragePool" and not _dilated(node) and not attribute(node, "ceil_mode", 0):
        return _padded_first(node, write)
    if not given(node, 1) or used(node, 1):
        raise Cannot("it has no equivalent in other operators")
    return write.node(node.op_type, node.inputs, dict(node.attributes), 1, opset=node.version)[0]


# fmt: off
RULE = Rule(
    "pool-form",
    [
        Fault("MaxPool", "MaxPool also gives its indices", lambda node: given(node, 1), message="pool-indices"),
        Fault(_POOLS, "{op} is dilated", _dilated, message="pool-dilation"),
        Fault("AveragePool", "AveragePool pads its two sides unevenly", _lopsided, until=(8, 5)),
        Fault(_POOLS, "{op} gets one more output, from a window that lies in its padding", _idle_window, Kind.WRONG),
    ],
    "unread indices dropped, uneven padding done by a Pad, and `ceil_mode` written as padding",
    repair,
)
# fmt: on
