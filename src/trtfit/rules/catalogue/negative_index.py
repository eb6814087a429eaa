"""Before 8.2, Gather and GatherElements do not count a negative index from the end."""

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


def _is_negative(node: ir.Node) -> bool:
    return not computed(node, 1) and _may_be_negative(node)


_NEGATIVE, _COMPUTED = "{op} has a negative index", "{op}'s indices are computed, and would be misread if negative"

RULE = Rule(
    "negative-index",
    [
        Fault("Gather", _NEGATIVE, _is_negative, Kind.WRONG, until=(8, 2)),
        Fault("GatherElements", _NEGATIVE, _is_negative, Kind.WRONG, since=(8, 0), until=(8, 2)),
        Fault("Gather", _COMPUTED, _may_be_negative, Kind.UNKNOWN, until=(8, 2)),
        Fault("GatherElements", _COMPUTED, _may_be_negative, Kind.UNKNOWN, since=(8, 0), until=(8, 2)),
    ],
    "indices counted from the start",
    repair,
)
