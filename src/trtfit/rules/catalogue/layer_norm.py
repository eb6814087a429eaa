"""LayerNormalization came with 8.6. Its usual replacement squares the deviations, which overflows FP16 from 256 on
and leaves a model that finds nothing. The repair divides by the largest deviation first."""

import math

import onnx_ir as ir

from ...graph.edit import constant, operand
from ...graph.nodes import schema
from ..reading import attribute, made_by, needed_rank, setting, source, used
from ..rule import Fault, Kind, Rule, missing
from ..writer import Writer

_SMALLEST_UNIT = 1e-4  # still a normal number in FP16


def normalize(write: Writer, deviation: ir.Value, axes: list[int], epsilon: float) -> tuple[ir.Value, ...]:
    """deviation / sqrt(mean(deviation²) + epsilon), and two factors of that divisor. No square passes 1."""
    floor = math.sqrt(max(epsilon, 0))
    peak = write.with_axes("ReduceMax", write.op("Abs", deviation), axes)
    unit = write.op("Max", peak, max(floor, _SMALLEST_UNIT))
    small, slack = write.op("Div", deviation, unit), write.op("Div", floor, unit)
    variance = write.with_axes("ReduceMean", write.op("Mul", small, small), axes)
    spread = write.op("Sqrt", write.op("Add", variance, write.op("Mul", slack, slack)))
    return write.op("Div", small, spread), unit, spread


def repair(node: ir.Node, write: Writer) -> list[ir.Value | None]:
    data = source(node)
    if written_out := _written_out(node):
        return [normalize(write, data, *written_out)[0]]
    axis = attribute(node, "axis", -1)
    axes = [-1] if axis == -1 else list(range(axis % needed_rank(data), needed_rank(data)))
    mean = write.with_axes("ReduceMean", data, axes)
    result, unit, spread = normalize(write, write.op("Sub", data, mean), axes, attribute(node, "epsilon", 1e-5))
    result = write.op("Mul", result, source(node, 1))
    if operand(node, 2) is not None:
        result = write.op("Add", result, source(node, 2))
    statistics = [mean, write.op("Reciprocal", write.op("Mul", unit, spread)) if used(node, 2) else None]
    stash = ir.DataType(attribute(node, "stash_type", 1))
    return [
        result,
        *(write.cast(value, stash) if value and used(node, n) else None for n, value in enumerate(statistics, 1)),
    ]


def _written_out(node: ir.Node) -> tuple[list[int], float] | None:
    """The axes and epsilon, if the node ends (x - mean) / sqrt(mean((x - mean)²) + epsilon)."""
    deviation, root = operand(node, 0), made_by(operand(node, 1), "Sqrt")
    total = root and made_by(operand(root, 0), "Add")
    if node.op_type != "Div" or total is None or not made_by(deviation, "Sub"):
        return None
    for first, second in (total.inputs, total.inputs[::-1]):
        mean, epsilon = made_by(first, "ReduceMean"), constant(second)
        square = mean and made_by(operand(mean, 0), "Pow", "Mul")
        if mean is None or square is None or epsilon is None or epsilon.size != 1 or square.inputs[0] is not deviation:
            continue
        squares = setting(square, "exponent", 1) == [2] if square.op_type == "Pow" else square.inputs[1] is deviation
        axes = setting(mean, "axes", 1)
        if squares and axes and attribute(mean, "keepdims", 1):
            return axes, float(epsilon.item())
    return None


# fmt: off
RULE = Rule(
    "layer-norm",
    [
        *missing("LayerNormalization"),
        Fault("LayerNormalization", "LayerNormalization also gives its statistics",
              lambda node: used(node, 1) or used(node, 2), since=(8, 6)),
        Fault("Div", "a written-out layer normalisation squares deviations, which overflows from 256 on", _written_out,
              Kind.FP16),
    ],
    "written so that no square passes 1",
    repair,
    respells=lambda node, version: node.op_type == "LayerNormalization" and schema(node.op_type, version) is None,
)
# fmt: on
