"""A parser reads an opset newer than its own by the old definitions, without a word; the other rules find where that
goes wrong. `convert` always writes an opset from 11 to the target's highest."""

from collections.abc import Sequence

import onnx_ir as ir

from ...graph.builder import integers
from ..reading import attribute, opset, source
from ..rule import Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    """Slice and TopK had attributes where they have inputs since opset 10."""
    if node.op_type == "TopK":
        k = integers(attribute(node, "k", 1))
        return write.node("TopK", [source(node), k], {"axis": attribute(node, "axis", -1)}, 2)
    starts, ends = attribute(node, "starts", ()), attribute(node, "ends", ())
    axes = attribute(node, "axes", range(len(starts)))
    return [
        write.op("Slice", source(node), integers(*starts), integers(*ends).clip(1 - 2**31, 2**31 - 1), integers(*axes))
    ]


RULE = Rule(
    "opset",
    [],
    "rewritten in an opset that the target knows",
    repair,
    respells=lambda node, version: node.op_type in ("Slice", "TopK") and opset(node) < 10,
)
