"""YOLOv8's blocks split a tensor, and later join both halves to others. TensorRT would copy each half to do so."""

import itertools

import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import constant, operand, static_shape, stays_fp32


def rejoin(model: ir.Model, _: Builder) -> bool:
    changed = False
    for node in model.graph:
        if node.op_type != "Concat" or node.attributes.get_int("axis") != 1 or stays_fp32(node):
            continue
        joined: list[ir.Value | None] = []
        for whole, group in itertools.groupby(node.inputs, _whole_of):
            values = list(group)
            joined += [whole] if whole is not None and _cover(whole, values) else values
        if 1 < len(joined) < len(node.inputs):
            node.resize_inputs(len(joined))
            for index, value in enumerate(joined):
                node.replace_input_with(index, value)
            changed = True
    return changed


def _whole_of(value: ir.Value | None) -> ir.Value | None:
    node = value.producer() if value else None
    return node.inputs[0] if node and node.op_type in ("Split", "Slice") else None


def _cover(whole: ir.Value, values: list[ir.Value | None]) -> bool:
    """Whether they are all its channels, in their order."""
    shape, done = static_shape(whole), 0
    for value in values:
        own = static_shape(value)
        if not (value and shape and own and own[:1] + own[2:] == shape[:1] + shape[2:] and _start(value) == done):
            return False
        done += own[1]
    return shape is not None and done == shape[1]


def _start(value: ir.Value) -> int | None:
    """Its first channel in the whole."""
    node = value.producer()
    assert node
    if node.op_type == "Split":
        return sum((static_shape(earlier) or (0, 0))[1] for earlier in node.outputs[: value.index()])
    starts, axes, steps = (constant(operand(node, index)) for index in (1, 3, 4))
    dense = operand(node, 4) is None or (steps is not None and steps.tolist() == [1])
    return int(starts[0]) if starts is not None and axes is not None and axes.tolist() == [1] and dense else None
