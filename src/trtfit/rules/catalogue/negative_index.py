"""TensorRT 7's Gather does not count a negative index from the end."""

import onnx_ir as ir

from ...graph.edit import operand
from ..indexing import from_start, never_negative
from ..reading import attribute, computed, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    return write.again(node, [data, from_start(write, source(node, 1), data, attribute(node, "axis", 0))])[0]


def _may_be_negative(node: ir.Node) -> bool:
    return not never_negative(operand(node, 1))


# fmt: off
RULE = Rule(
    "negative-index",
    [
        Fault("Gather", "Gather has a negative index", lambda node: not computed(node, 1) and _may_be_negative(node),
              Kind.WRONG, until=(8, 0)),
        Fault("Gather", "Gather's indices are computed, and would be misread if negative", _may_be_negative,
              Kind.UNKNOWN, until=(8, 0)),
    ],
    "indices counted from the start",
    repair,
)
# fmt: on
