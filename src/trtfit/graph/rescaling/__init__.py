"""Makes a network that was exported for one picture size again for another, as its exporter would have.

Its shapes are followed through the graph for a picture that is 2 times as wide and 3 times as high. How much an axis
grows then tells what it is: a width, a height, a list of cells, or none of those.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

import numpy as np
import onnx_ir as ir

from .. import nodes
from ..builder import Builder, integers
from ..edit import constant, copy, operand, static_shape
from ..fold import fold
from .axes import ACROSS, CELLS, DOWN, FIXED, CannotRescale, Kinds, Scale, after_reshape
from .grids import regrown

__all__ = ["CannotRescale", "rescaled"]

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Where"}
_KEEPING_AXES = {"AveragePool", "Conv", "ConvTranspose", "MaxPool", "Pad", "Resize", "Slice", "Split"}
_Maker = Callable[[Scale], np.ndarray]


def rescaled(model: ir.Model, size: tuple[int, int]) -> ir.Model:
    """`model` is folded, and takes one picture [1, 3, height, width]. Raises `CannotRescale` with the reason."""
    model = copy(model)
    graph, build = model.graph, Builder(model.graph, "rescaled/")
    picture = graph.inputs[0]
    shapes = {value: static_shape(value) or () for node in graph for value in (*node.inputs, *node.outputs) if value}
    own = shapes[picture][3], shapes[picture][2]
    kinds: dict[ir.Value, Kinds] = {picture: (FIXED, FIXED, DOWN, ACROSS)}
    picture.shape = ir.Shape(Scale(ACROSS, DOWN).of(shapes[picture], kinds[picture]))
    edits: list[tuple[ir.Node, int, _Maker]] = []
    for node in graph:
        for index, make in _sized_constants(node, shapes, kinds, own).items():
            edits.append((node, index, make))
            node.replace_input_with(index, build.constant(make(Scale(ACROSS, DOWN))))
        for value in node.outputs:
            value.shape = None
        nodes.infer(node, model.opset_imports)
        for value in (value for value in node.outputs if value.uses() or value.is_graph_output()):
            kinds[value] = _kinds(node, shapes[value], static_shape(value), kinds.get(node.inputs[0] or value))

    scale = Scale(Fraction(size[0], own[0]), Fraction(size[1], own[1]))
    step = Scale.least_step(own, [(shapes[value], axes) for value, axes in kinds.items()])
    if size[0] % step[0] or size[1] % step[1]:
        width, height = (each * math.ceil(side / each) for side, each in zip(size, step, strict=True))
        raise CannotRescale(f"its layers need multiples of {step[0]}x{step[1]}, such as {width}x{height}")
    for node, index, make in edits:
        node.replace_input_with(index, build.constant(make(scale)))
    for value, axes in kinds.items():
        value.shape = ir.Shape(scale.of(shapes[value], axes))
    return fold(model)


def _sized_constants(
    node: ir.Node, shapes: dict[ir.Value, tuple[int, ...]], kinds: dict[ir.Value, Kinds], size: tuple[int, int]
) -> dict[int, _Maker]:
    """By their places, the node's constant inputs that depend on the picture's size."""
    scaled = [value for value in node.inputs if value in kinds and set(kinds[value]) - {FIXED}]
    if not scaled or scaled[0] is None:
        return {}
    data, result = scaled[0], shapes[node.outputs[0]]
    if node.op_type == "Reshape":
        return {1: partial(_sizes, result, after_reshape(shapes[data], kinds[data], result, size))}
    if node.op_type == "Resize" and static_shape(operand(node, 3)) not in (None, (0,)):
        return {3: partial(_sizes, result, kinds[data])}
    by_number = node.op_type == "Gather" and constant(operand(node, 1)) is not None
    if by_number and kinds[data][node.attributes.get_int("axis", 0)] != FIXED:
        raise CannotRescale(f"its node {node.name!r} picks cells by their numbers")
    makers: dict[int, _Maker] = {}
    for index, value in enumerate(node.inputs if node.op_type in _BROADCASTING else ()):
        if (table := constant(value)) is not None:
            lined_up = ((FIXED,) * table.ndim + kinds[data])[len(kinds[data]) :]
            axes = tuple(kind if length > 1 else FIXED for kind, length in zip(lined_up, table.shape, strict=True))
            if set(axes) - {FIXED}:
                makers[index] = regrown(table, axes, size, node.name or "")
    return makers


def _sizes(shape: Sequence[int], kinds: Kinds, scale: Scale) -> np.ndarray:
    return integers(*scale.of(shape, kinds))


def _kinds(node: ir.Node, old: Sequence[int], new: Sequence[int] | None, given: Kinds | None) -> Kinds:
    if new is not None and len(new) == len(old) and all(old):
        growth = [Fraction(after, before) for before, after in zip(old, new, strict=True)]
        if set(growth) <= {FIXED, ACROSS, DOWN, CELLS} and (node.op_type not in _KEEPING_AXES or (*growth,) == given):
            return tuple(map(int, growth))
    raise CannotRescale(f"its {node.op_type} node {node.name!r} is made for that one size")
