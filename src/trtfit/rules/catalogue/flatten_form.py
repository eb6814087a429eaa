"""Before 8.5, Flatten hands a tensor of one or two axes back as it is, under the new name. Before 8.2, its `axis`
cannot lie after the last one."""

import math

import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand, static_shape
from ..cannot import Cannot
from ..reading import attribute, needed_rank, rank, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, axis = source(node), attribute(node, "axis", 1)
    if _changes_nothing(node):
        return data
    sizes = [size(data, index) or 0 for index in range(needed_rank(data))]
    sides = [math.prod(sizes[:axis]) or -1, math.prod(sizes[axis:]) or -1]
    if sides == [-1, -1]:
        raise Cannot("the sizes on both sides of its axis depend on the data")
    return write.op("Reshape", data, integers(*sides))


def _changes_nothing(node: ir.Node) -> bool:
    data, shape = operand(node, 0), static_shape(operand(node, 0))
    same = shape is not None and shape == static_shape(node.outputs[0])
    return same or (rank(data) == 2 and attribute(node, "axis", 1) in (1, -1))


def _skipped(node: ir.Node) -> bool:
    return rank(operand(node, 0)) in (0, 1, 2)


def _renames_a_port(node: ir.Node) -> bool:
    return _skipped(node) and (source(node).is_graph_input() or source(node).is_graph_output())


# fmt: off
RULE = Rule(
    "flatten-form",
    [
        Fault("Flatten", "Flatten's axis lies after the last",
              lambda node: attribute(node, "axis", 1) == rank(operand(node, 0)), until=(8, 2)),
        Fault("Flatten", "Flatten of one or two axes is skipped, so its result has another shape",
              lambda node: _skipped(node) and not _changes_nothing(node), Kind.WRONG, until=(8, 5)),
        Fault("Flatten", "Flatten of one or two axes renames the input or output that it reads", _renames_a_port,
              Kind.WRONG, until=(8, 5)),
    ],
    "written as a Reshape",
    repair,
)
# fmt: on
