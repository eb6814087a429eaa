"""Some importers treat a constant apart from other tensors, and know fewer forms of it. Folding cures all of these."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import attribute, computed, dtype, is_constant, rank
from ..rule import PORT, Fault, Kind, Rule

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def _loses_integers(node: ir.Node) -> bool:
    """They are read from the attribute's field for floats."""
    return bool(attribute(node, "value_int") or attribute(node, "value_ints"))


def _not_a_plain_matrix(node: ir.Node) -> bool:
    swaps = rank(operand(node, 0)) == 2 and list(attribute(node, "perm", (1, 0))) == [1, 0]
    return not computed(node, 0) and not (swaps and dtype(node) in (_FLOAT, _HALF))


def _beyond_four_float_axes(node: ir.Node) -> bool:
    floats = dtype(node) in (_FLOAT, _HALF, ir.DataType.DOUBLE)
    return not computed(node, 0) and not (floats and (rank(operand(node, 0)) or 0) <= 4)


# fmt: off
RULE = Rule(
    "constant-form",
    [
        Fault("Constant", "Constant is sparse", lambda node: "sparse_value" in node.attributes),
        Fault("Constant", "Constant has the form of opset 12", lambda node: "value" not in node.attributes,
              until=(8, 0), message="constant"),
        Fault("Constant", "Constant's value_int is read as 0, and its value_ints as empty", _loses_integers, Kind.WRONG,
              since=(8, 0), until=(10, 0)),
        Fault("Transpose", "Transpose reads a constant that is no matrix of floats", _not_a_plain_matrix, until=(8, 0),
              message="transpose"),
        Fault("Transpose", "Transpose reads a constant of integers, or of more than four axes", _beyond_four_float_axes,
              since=(8, 0), until=(8, 4), message="transpose"),
        Fault("ReduceL2 ReduceSumSquare", "{op} reads a constant, which kills the process",
              lambda node: not computed(node, 0), until=(8, 2)),
        Fault(PORT, "an output is a constant", is_constant, until=(8, 0)),
    ],
)
# fmt: on
