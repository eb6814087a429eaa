"""A Slice without `axes` works on as many leading axes as it has starts. The parser assumes all axes instead."""

import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ..reading import needed_size, rank, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def _fewer_starts(node: ir.Node) -> bool:
    counts = size(operand(node, 1), 0), rank(operand(node, 0))
    return operand(node, 3) is None and None not in counts and counts[0] != counts[1]


def repair(node: ir.Node, write: Writer) -> ir.Value:
    axes = integers(*range(needed_size(source(node, 1), 0)))
    return write.op("Slice", *node.inputs[:3], axes, operand(node, 4))


# fmt: off
RULE = Rule(
    "slice-axes",
    [
        Fault("Slice", "Slice names no axes, and has fewer starts than its data has axes", _fewer_starts, until=(11, 0),
              message="slice-starts"),
        Fault("Slice", "Slice has steps, and an empty input for its axes",
              lambda node: len(node.inputs) > 4 and node.inputs[3] is None, until=(10, 0)),
        Fault("Slice", "Slice names no axes, and its data's rank is not known",
              lambda node: len(node.inputs) == 3 and rank(operand(node, 0)) is None, Kind.UNKNOWN, until=(11, 0),
              message="slice-starts"),
    ],
    "axes written out",
    repair,
)
# fmt: on
