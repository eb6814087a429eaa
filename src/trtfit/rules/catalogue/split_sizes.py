"""Opset 13 moved Split's sizes to an input, and opset 18 allowed a shorter last part. Parsers from before each
change cut equal parts instead."""

from collections.abc import Sequence

import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ..reading import attribute, computed, needed_setting, needed_size, redefined, setting, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    data, axis, count = source(node), attribute(node, "axis", 0), len(node.outputs)
    if write.opset >= 13 and computed(node, 1):
        return write.node("Split", node.inputs, {"axis": axis}, count)
    sizes = needed_setting(node, "split", 1)
    if not sizes:
        length = needed_size(data, axis)
        part = -(-length // count)
        sizes = [max(0, min(part, length - part * index)) for index in range(count)]
    if write.opset >= 13:
        return write.node("Split", [data, integers(*sizes)], {"axis": axis}, count)
    return write.node("Split", [data], {"axis": axis, "split": sizes}, count)


def _unequal(node: ir.Node) -> bool:
    return computed(node, 1) or (operand(node, 1) is not None and len(set(setting(node, "split", 1) or ())) > 1)


def _remainder(node: ir.Node) -> bool:
    length = size(operand(node, 0), attribute(node, "axis", 0))
    return "num_outputs" in node.attributes and length is not None and length % len(node.outputs) != 0


RULE = Rule(
    "split-sizes",
    [
        Fault("Split", "Split's sizes input is ignored, and the parts are equal", _unequal, Kind.WRONG, until=(8, 0)),
        Fault("Split", "Split's num_outputs is ignored, and the rest is lost", _remainder, Kind.WRONG, until=(10, 0)),
    ],
    "sizes written out in the form that the target reads",
    repair,
    respells=redefined("Split"),
)
