"""Index arithmetic, as the gather repairs need it."""

import numpy as np
import onnx_ir as ir

from ..graph.edit import constant, operand
from .reading import made_by, needed_size
from .writer import Writer

_COUNTS = ("ArgMax", "ArgMin", "Shape", "Size", "NonZero", "NonMaxSuppression", "Abs", "Relu")
_MOVES = (
    *("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"),
    *("GatherElements", "Expand", "Tile", "Floor", "Ceil"),
)
_DEPTH = 16


def never_negative(value: ir.Value | None, depth: int = _DEPTH) -> bool:
    """Whether the way it is made shows that."""
    data, node = constant(value), None if value is None else value.producer()
    if data is not None:
        return bool((data >= 0).all())
    if value is None or node is None or not depth:
        return False
    if node.op_type in _COUNTS or (node.op_type == "TopK" and value.index() == 1) or _is_wrapped(node):
        return True
    if node.op_type in _MOVES or (node.op_type == "Sub" and _is_remainder(node)):
        return never_negative(operand(node, 0), depth - 1)
    if node.op_type in ("Add", "Mul", "Div", "Mod", "Concat", "Range", "Min"):
        return all(never_negative(part, depth - 2 if depth > 1 else 0) for part in dict.fromkeys(node.inputs))
    return False


def _is_wrapped(node: ir.Node) -> bool:
    """Where(x < 0, x + size, x), as `from_start` writes it."""
    if node.op_type != "Where" or len(node.inputs) != 3:
        return False
    less, add, index = made_by(node.inputs[0], "Less"), made_by(node.inputs[1], "Add"), node.inputs[2]
    return bool(less and add and less.inputs[0] is index and add.inputs[0] is index)


def _is_remainder(node: ir.Node) -> bool:
    """a - a / b * b, for integers."""
    product = made_by(operand(node, 1), "Mul")
    quotient = product and made_by(operand(product, 0), "Div")
    return bool(product and quotient and tuple(quotient.inputs) == (node.inputs[0], product.inputs[1]))


def from_start(write: Writer, indices: ir.Value, data: ir.Value, axis: int) -> ir.Value:
    """The indices, with those that count from the end of that axis counted from its start."""
    if never_negative(indices):
        return indices
    length, fixed = needed_size(data, axis), constant(indices)
    if fixed is not None:
        return write.constant(np.where(fixed < 0, fixed + length, fixed).astype(fixed.dtype))
    return write.op("Where", write.op("Less", indices, 0), write.op("Add", indices, length), indices)
