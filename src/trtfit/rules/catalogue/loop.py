"""TensorRT's loops carry values of one shape. TensorRT 7 also gives the body no counter and never leaves early.
`convert` unrolls a Loop whose length is fixed."""

import onnx_ir as ir

from ...graph.edit import operand, static_shape
from ..reading import is_constant, made_by, rank
from ..rule import Fault, Kind, Rule


def _body(node: ir.Node) -> ir.Graph:
    return node.attributes["body"].as_graph()


def _may_leave_early(node: ir.Node) -> bool:
    again: ir.Value | None = _body(node).outputs[0]
    while copy := made_by(again, "Identity"):
        again = operand(copy, 0)
    return (
        operand(node, 1) is not None
        and again is not None
        and again is not _body(node).inputs[1]
        and not is_constant(again)
    )


def _changes_shape(node: ir.Node) -> bool:
    for first, later in zip(node.inputs[2:], _body(node).outputs[1:], strict=False):
        shapes, ranks = (static_shape(first), static_shape(later)), (rank(first), rank(later))
        if any(None not in pair and pair[0] != pair[1] for pair in (shapes, ranks)):
            return True
    return False


# fmt: off
RULE = Rule(
    "loop",
    [
        Fault("Loop", "a value carried through a Loop changes its shape", _changes_shape, message="loop-shape"),
        Fault("Loop", "Loop carries no value", lambda node: len(node.inputs) < 3, until=(8, 0)),
        Fault("Loop", "Loop's body reads the iteration counter", lambda node: _body(node).inputs[0].uses(),
              until=(8, 0)),
        Fault("Loop", "Loop's condition is ignored, so it never leaves early", _may_leave_early, Kind.WRONG,
              until=(8, 0)),
        Fault("Loop Scan", "whether the builder takes a {op} depends on its body", kind=Kind.UNKNOWN),
    ],
)
# fmt: on
