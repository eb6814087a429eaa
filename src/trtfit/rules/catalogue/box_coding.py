"""An NMS plugin takes any four numbers for a box, in the form that it is told. Where the graph shows that they have the
other form, the engine suppresses and returns wrong boxes."""

import onnx_ir as ir

from ...graph.edit import constant, operand
from ..reading import attribute, made_by, setting, size
from ..rule import Fault, Kind, Rule

_KEEP_THE_FORM = ("Identity", "Cast", "Clip", "Reshape", "Squeeze", "Unsqueeze", "Transpose")


def _unscaled(value: ir.Value | None) -> ir.Value | None:
    """What the value was before it was rearranged, clipped or multiplied by positive constants."""
    while node := made_by(value, "Mul", "Div", *_KEEP_THE_FORM):
        value = node.inputs[0]
        if node.op_type in ("Mul", "Div"):
            if node.op_type == "Mul" and constant(value) is not None:
                factor, value = constant(value), node.inputs[1]
            else:
                factor = constant(node.inputs[1])
            if factor is None or not (factor > 0).all():
                return node.outputs[0]
    return value


def _halves(plugin: ir.Node) -> list[tuple[ir.Value | None, ir.Value | None]]:
    """The boxes' first two numbers paired with their last two, where a Concat joins them."""
    value = _unscaled(operand(plugin, 0))
    while value is not None and (node := made_by(value, "Concat", "Slice", "Split")):
        if node.op_type == "Concat" and size(value, attribute(node, "axis")) == 4:
            parts = [_unscaled(part) for part in node.inputs]
            half = len(parts) // 2
            return list(zip(parts[:half], parts[half:], strict=True)) if len(parts) in (2, 4) else []
        if value.index() or (node.op_type == "Slice" and any(setting(node, "starts", 1) or [1])):
            break
        value = _unscaled(node.inputs[0])  # the leading columns of a table, or the first of several levels
    return []


def _same(first: ir.Value | None, second: ir.Value | None) -> bool:
    a, b = constant(first), constant(second)
    return first is second or (a is not None and b is not None and a.shape == b.shape and bool((a == b).all()))


def _are_corners(first: ir.Value | None, second: ir.Value | None) -> bool:
    """A point minus one distance, and the same point plus another."""
    low, high = made_by(first, "Sub"), made_by(second, "Add")
    return bool(low and high and any(_same(low.inputs[0], term) for term in high.inputs))


def _are_centre_and_size(first: ir.Value | None, second: ir.Value | None) -> bool:
    """The mean and the difference of two corners; or a cell plus an offset, and a power."""
    total, difference = made_by(first, "Add"), made_by(second, "Sub")
    if total and difference:
        return set(total.inputs) == set(difference.inputs)
    return bool(total and made_by(second, "Exp", "Pow"))


def _gets_corners(node: ir.Node) -> bool:
    halves = _halves(node)
    return bool(halves) and all(_are_corners(*pair) for pair in halves)


def _gets_centres(node: ir.Node) -> bool:
    halves = _halves(node)
    return bool(halves) and all(_are_centre_and_size(*pair) for pair in halves)


def _coding(node: ir.Node) -> int | None:
    """With a third input, the boxes are offsets from those anchors."""
    return attribute(node, "box_coding", 0) if operand(node, 2) is None else None


# fmt: off
RULE = Rule(
    "box-coding",
    [
        Fault("EfficientNMS_TRT", "{op} gets corners, but box_coding=1 reads them as centre and size: set it to 0",
              lambda node: _coding(node) == 1 and _gets_corners(node), Kind.WRONG),
        Fault("EfficientNMS_TRT", "{op} gets centre and size, but box_coding=0 reads them as corners: set it to 1",
              lambda node: _coding(node) == 0 and _gets_centres(node), Kind.WRONG),
        Fault("BatchedNMS_TRT BatchedNMSDynamic_TRT", "{op} gets centre and size, and reads them as corners",
              _gets_centres, Kind.WRONG),
    ],
)
# fmt: on
