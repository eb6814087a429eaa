"""With `auto_pad`, TensorRT's parser ignores the `output_padding` and `output_shape` of a ConvTranspose. Without it,
the parser takes the odd element that `output_shape` leaves over from the end, and ONNX takes it from the start."""

import onnx_ir as ir

from ...graph.edit import operand
from ..cannot import Cannot
from ..reading import attribute, rank, size
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def _mode(node: ir.Node) -> str:
    return str(attribute(node, "auto_pad", "NOTSET"))


def _surplus(node: ir.Node) -> list[int] | None:
    """For each axis, by how much the whole result is longer than the one asked for. None if a size is unknown."""
    data, kernel = operand(node, 0), operand(node, 1)
    if not (count := (rank(kernel) or 2) - 2):
        return None
    strides, dilations = (attribute(node, name, [1] * count) for name in ("strides", "dilations"))
    extras, asked = attribute(node, "output_padding", [0] * count), attribute(node, "output_shape", ())[-count:]
    found = []
    for axis in range(count):
        length, width = size(data, axis + 2), size(kernel, axis + 2)
        if width is None or (asked and length is None):
            return None
        over = extras[axis] + (width - 1) * dilations[axis] + 1 - strides[axis]
        found.append(over + (length or 0) * strides[axis] - asked[axis] if asked else over)
    return found


def _ignored(node: ir.Node) -> bool:
    return _mode(node) != "NOTSET" and (any(attribute(node, "output_padding", ())) or "output_shape" in node.attributes)


def _shifted(node: ir.Node) -> bool:
    if _mode(node) != "NOTSET" or "output_shape" not in node.attributes:
        return False
    surplus = _surplus(node)
    return surplus is None or any(each > 0 and each % 2 for each in surplus)


def repair(node: ir.Node, write: Writer) -> ir.Value:
    attributes = {name: each for name, each in node.attributes.items() if name not in ("auto_pad", "output_shape")}
    if _mode(node) == "VALID" and "output_shape" not in node.attributes:
        return write.node(node.op_type, node.inputs, attributes)[0]
    surplus = _surplus(node)
    if surplus is None or min(surplus) < 0:
        raise Cannot("its padding depends on a size that is not known, or is negative")
    starts = [each // 2 if _mode(node) == "SAME_UPPER" else each - each // 2 for each in surplus]
    ends = [each - start for each, start in zip(surplus, starts, strict=True)]
    node.outputs[0].shape = None  # ONNX's shape inference adds `output_padding` to a size that already holds it
    return write.node(node.op_type, node.inputs, {**attributes, "pads": starts + ends})[0]


RULE = Rule(
    "transposed-padding",
    [
        Fault("ConvTranspose", "ConvTranspose loses its output_padding or output_shape", _ignored, Kind.WRONG),
        Fault("ConvTranspose", "ConvTranspose is cropped at the wrong side", _shifted, Kind.WRONG),
    ],
    "the padding written out as `pads`",
    repair,
)
