"""Opset 15 gave Shape a `start` and an `end`. Before 10 they are not read, so the whole shape comes out; what
follows is then wrong, is refused, or ends the process."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import attribute, rank, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_END = 2**31 - 1


def _partial(node: ir.Node) -> bool:
    axes = range(rank(operand(node, 0)) or _END)
    return len(axes[attribute(node, "start", 0) : attribute(node, "end")]) != len(axes)


def repair(node: ir.Node, write: Writer) -> ir.Value:
    return write.slice(write.op("Shape", source(node)), 0, attribute(node, "start", 0), attribute(node, "end", _END))


RULE = Rule(
    "shape-range",
    [Fault("Shape", "Shape's start and end are ignored", _partial, Kind.WRONG, until=(10, 0))],
    "written as a Slice of the whole shape",
    repair,
    respells=lambda node, version: node.op_type == "Shape" and version < 15 and bool(node.attributes),
)
