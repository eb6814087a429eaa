"""Mod came with 8.5. Heads without NMS use it to get the class out of a TopK index."""

import onnx_ir as ir

from ...graph.edit import constant
from ..indexing import never_negative
from ..reading import FLOATS, attribute, dtype, source
from ..rule import Fault, Rule, missing
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    a, b = source(node), source(node, 1)
    quotient = write.op("Div", a, b)  # for integers, it is cut towards zero
    if a.dtype in FLOATS:
        write.exact = False  # the quotient is rounded
        quotient = write.truncate(quotient)
    rest = write.op("Sub", a, write.op("Mul", quotient, b))
    if a.dtype in FLOATS:
        rest = write.op("Where", write.op("Equal", quotient, 0), a, rest)  # an infinite divisor gave NaN
    if attribute(node, "fmod", 0) or (never_negative(a) and never_negative(b)):
        return rest
    # The result takes the divisor's sign.
    moved = write.op("Add", rest, b)
    upward = write.op("Where", write.op("Less", rest, 0), moved, rest)
    if constant(b) is not None and never_negative(b):
        return upward
    return write.op(
        "Where", write.op("Less", b, 0), write.op("Where", write.op("Greater", rest, 0), moved, rest), upward
    )


def _floors_floats(node: ir.Node) -> bool:
    return node.op_type == "Mod" and dtype(node) in FLOATS and not attribute(node, "fmod", 0)


RULE = Rule(
    "mod",
    [*missing("Mod"), Fault("Mod", "Mod of floats has fmod=0", _floors_floats, since=(8, 5))],
    "written as a - a / b * b",
    repair,
)
