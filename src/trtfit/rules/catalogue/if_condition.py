"""TensorRT 7 needs an If's condition constant, and later versions need both branches to give the same shapes. Most
conditions only ask about a shape, and fold away. For the others, the repair runs both branches and selects."""

import onnx_ir as ir

from ...graph.edit import static_shape, subgraphs
from ..cannot import Cannot
from ..equivalents import splice
from ..reading import computed, opset, rank, source
from ..rule import Fault, Rule
from ..writer import Writer


def _pairs(node: ir.Node) -> list[tuple[ir.Value, ...]]:
    return list(zip(*(branch.outputs for branch in subgraphs(node)), strict=False)) if computed(node, 0) else []


def repair(node: ir.Node, write: Writer) -> list[ir.Value]:
    if any(static_shape(a) is None or a.shape != b.shape for a, b in _pairs(node)):
        raise Cannot("its condition depends on the data, and its branches' shapes are open or differ")
    yes, no = (splice(write, node.attributes[name].value, [], opset(node)) for name in ("then_branch", "else_branch"))
    condition = write.to_shape(source(node), ())
    return [write.op("Where", condition, a, b) for a, b in zip(yes, no, strict=True)]


def _ranks_differ(node: ir.Node) -> bool:
    return any(None not in (rank(a), rank(b)) and rank(a) != rank(b) for a, b in _pairs(node))


def _shapes_differ(node: ir.Node) -> bool:
    shapes = [(static_shape(a), static_shape(b)) for a, b in _pairs(node)]
    return any(None not in pair and pair[0] != pair[1] for pair in shapes)


# fmt: off
RULE = Rule(
    "if-condition",
    [
        Fault("If", "If's condition is computed, not constant", lambda node: computed(node, 0), until=(8, 0),
              message="if"),
        Fault("If", "If's branches give different ranks", _ranks_differ, since=(8, 0), message="if-shapes"),
        Fault("If", "If's branches give different shapes", _shapes_differ, since=(8, 0), until=(10, 10),
              message="if-shapes"),
        Fault("If", "If's branches give their outputs the same names",
              lambda node: any(a.name == b.name for a, b in _pairs(node)), since=(8, 0), until=(8, 4),
              message="if-names"),
    ],
    "both branches run, and a Where selects",
    repair,
)
# fmt: on
