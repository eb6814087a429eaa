"""TensorRT 7 reads four bytes for each one-byte value of a BOOL constant, so a mask comes out scrambled. It also
happens to an If's constant condition before 8.4, which `convert` folds away."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant
from ..cannot import Cannot
from ..reading import computed, is_constant, rank
from ..rule import ANY, Fault, Kind, Rule
from ..writer import Writer

BOOL = ir.DataType.BOOL
_NOT_DATA = {("If", 0), ("Loop", 1), ("Dropout", 2)}  # inputs that are switches


def _masks(node: ir.Node) -> dict[int, np.ndarray]:
    """The BOOL constants that the parser turns into tensors, by input."""
    found = {
        index: constant(value)
        for index, value in enumerate(node.inputs)
        if value is not None and value.dtype == BOOL and is_constant(value) and (node.op_type, index) not in _NOT_DATA
    }
    return {index: mask for index, mask in found.items() if mask is not None}


def _scrambled(node: ir.Node) -> bool:
    """A lone True stays true, whatever bytes follow it."""
    return any(mask.size > 1 or not mask.all() for mask in _masks(node).values())


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    operands, masks = list(node.inputs), _masks(node)
    if not masks:
        raise Cannot("")
    for index, mask in masks.items():
        if node.op_type in ("Where", "And", "Or"):  # spares the parser a reshape of BOOL data
            mask = mask.reshape((1,) * ((rank(node.outputs[0]) or 0) - mask.ndim) + mask.shape)
        operands[index] = write.op("Greater", mask.astype(np.float32), np.zeros((1,) * mask.ndim, np.float32))
    return write.again(node, operands)


# fmt: off
RULE = Rule(
    "bool-constant",
    [
        Fault(ANY, "{op}'s BOOL constant is read as other values", _scrambled, Kind.WRONG, until=(8, 0), types={BOOL}),
        Fault(ANY, "{op}'s BOOL constant is cast from INT32, which this TensorRT does not document", _masks,
              Kind.UNKNOWN, until=(8, 0), types={BOOL}),
        Fault("If", "If's constant condition is read with the three bytes after it, and may be taken as false",
              lambda node: not computed(node, 0) and np.any(constant(node.inputs[0])), Kind.UNKNOWN, until=(8, 4)),
    ],
    "stored as 0 and 1 in FLOAT, and compared with 0",
    repair,
)
# fmt: on
