"""A parser reads an opset newer than its own by the old definitions, without a word; the other rules find where that
goes wrong. `convert` always writes an opset from 11 to the target's highest."""

from collections.abc import Sequence

import onnx_ir as ir

from ...graph.builder import integers
from ...targets.tensorrt import LINES
from ..cannot import Cannot
from ..reading import attribute, opset, source
from ..respelling import unknown_attributes
from ..rule import ANY, Fault, Kind, Rule
from ..writer import Writer

_COVERED = {"allowzero", "num_outputs", "noop_with_empty_axes", "start", "end"}  # other rules know when these matter


def _has_old_attributes(node: ir.Node) -> bool:
    """Slice and TopK had attributes where they have inputs since opset 10."""
    return node.op_type in ("Slice", "TopK") and opset(node) < 10


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    if not _has_old_attributes(node):
        raise Cannot("")
    if node.op_type == "TopK":
        k = integers(attribute(node, "k", 1))
        return write.node("TopK", [source(node), k], {"axis": attribute(node, "axis", -1)}, 2)
    starts, ends = attribute(node, "starts", ()), attribute(node, "ends", ())
    axes = attribute(node, "axes", range(len(starts)))
    return [
        write.op("Slice", source(node), integers(*starts), integers(*ends).clip(1 - 2**31, 2**31 - 1), integers(*axes))
    ]


def _newer_attributes(highest: int) -> Fault:
    """For the versions whose highest opset that is."""
    lines = [line.version for line in LINES if line.max_opset == highest]
    return Fault(
        ANY,
        f"{{op}} has an attribute that is newer than opset {highest}, and may not be read",
        lambda node: opset(node) > highest and set(unknown_attributes(node, highest)) - _COVERED,
        Kind.UNKNOWN,
        since=lines[0],
        until=next((line.version for line in LINES if line.max_opset > highest), None),
    )


RULE = Rule(
    "opset",
    [
        Fault(ANY, "the model's opset is older than 7", lambda node: opset(node) < 7, Kind.UNKNOWN),
        *map(_newer_attributes, sorted({line.max_opset for line in LINES})),
    ],
    "rewritten in an opset that the target knows",
    repair,
    respells=lambda node, version: _has_old_attributes(node),
)
