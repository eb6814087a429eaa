"""A Split becomes a layer for each part. TensorRT 7.1 names those `split`, `split_1` and so on, without looking
whether a node has that name already, as TensorFlow's do. The builder then refuses the repeated name."""

from collections.abc import Sequence

import onnx_ir as ir

from ..rule import Fault, Rule
from ..writer import Writer

_NAMES = "node names"


def _layer_names(graph: ir.Graph) -> set[str | None]:
    count, names = graph.meta.get(_NAMES, (0, set()))
    if count != len(graph):  # exporters write hundreds of Splits
        names = {node.name for node in graph if node.op_type != "Constant"}
        graph.meta[_NAMES] = len(graph), names
    return names


def _collides(node: ir.Node) -> bool:
    layers = len(node.outputs) if node.op_type == "Split" else len(node.inputs) - 1
    if not node.name or node.graph is None:
        return False
    return any(f"{node.name}_{number}" in _layer_names(node.graph) for number in range(1, layers))


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    return write.again(node, node.inputs)


# fmt: off
RULE = Rule(
    "layer-name",
    [
        Fault("Split Sum Max Min Mean", "a layer of {op} gets the name of another node", _collides, until=(7, 2),
              message="layer-name"),
    ],
    "renamed",
    repair,
)
# fmt: on
