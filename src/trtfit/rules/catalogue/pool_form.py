"""TensorRT's pools have no dilation and give no indices."""

import onnx_ir as ir

from ..reading import attribute, given, used
from ..rule import Cannot, Fault, Rule
from ..writer import Writer

_POOLS = "MaxPool AveragePool LpPool"


def _dilated(node: ir.Node) -> bool:
    return not set(attribute(node, "dilations", ())) <= {1}


def _lopsided(node: ir.Node) -> bool:
    pads = attribute(node, "pads", ())
    return any(end - start not in (0, 1) for start, end in zip(pads, pads[len(pads) // 2 :], strict=False))


def repair(node: ir.Node, write: Writer) -> ir.Value:
    if not given(node, 1) or used(node, 1):
        raise Cannot("it has no equivalent in other operators")
    return write.node(node.op_type, node.inputs, dict(node.attributes), 1, node.version)[0]


# fmt: off
RULE = Rule(
    "pool-form",
    [
        Fault("MaxPool", "MaxPool also gives its indices", lambda node: given(node, 1), message="pool-indices"),
        Fault(_POOLS, "{op} is dilated", _dilated, message="pool-dilation"),
        Fault("AveragePool", "AveragePool pads its two sides unevenly", _lopsided, until=(8, 0)),
    ],
    "the indices dropped, where nothing reads them",
    repair,
)
# fmt: on
