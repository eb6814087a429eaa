"""Rewrites a graph for one picture as a graph for a batch, whatever batch size its exporter wrote into it.

A tensor [d0, d1, ...] that depends on the picture becomes [B * d0, d1, ...]. Most operators treat the rows of the
first axis alike, and stay as they are. The others are given the batch as an axis of its own, [B, d0, d1, ...].
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ..core.bundle.manifest import Batch
from ..core.errors import Refused
from ..graph import nodes
from ..graph.builder import Builder, integers
from ..graph.edit import constant, cut, operand, static_shape, tidy
from . import batch_operators as operators

Shape = tuple[int, ...]


class _Unbatchable(Exception):
    pass


def rebatch(trunk: ir.Model, batch: Batch) -> ir.Model:
    """A new trunk for a static batch, or with a first axis called "batch". `trunk` is folded and has static shapes."""
    model = cut(trunk, list(trunk.graph.inputs), list(trunk.graph.outputs))
    if batch.max > 1:
        _Batcher(model, None if batch.dynamic else batch.max).run()
        tidy(model)
    return model


class _Batcher:
    def __init__(self, model: ir.Model, size: int | None) -> None:
        self._graph = model.graph
        self._size = size
        self._build = Builder(model.graph, "batch/")
        self._single: dict[ir.Value, Shape] = {}  # every value that has the batch, and its shape for one picture

    def run(self) -> None:
        for value in self._graph.inputs:
            self._mark(value, self._shape(value))
        for node in list(self._graph):
            self._graph.append(node)  # moves it behind the nodes added so far
            if not any(value in self._single for value in node.inputs):
                continue
            try:
                self._rewrite(node)
            except _Unbatchable:
                raise Refused(
                    f"the {node.op_type} node {node.name!r} cannot be rewritten for a batch. Convert without --batch."
                ) from None

    def _rewrite(self, node: ir.Node) -> None:
        shapes = [self._shape(value) for value in node.outputs]
        handler = self._handler(node)
        if node.domain or handler is None:
            raise _Unbatchable
        handler(node)
        self._graph.append(node)
        nodes.infer(node, dict(self._graph.opset_imports))
        for value, shape in zip(list(node.outputs), shapes, strict=True):
            if value.shape is not None and len(value.shape) > len(shape):  # it has the batch as an axis of its own
                self._join(value, shape)
            else:
                self._mark(value, shape)

    def _handler(self, node: ir.Node) -> Callable[[ir.Node], None] | None:
        if node.op_type in operators.ROW_BY_ROW:
            return self._row_by_row
        if node.op_type in operators.BROADCASTING:
            return self._broadcasting
        if node.op_type in operators.RESHAPING:
            return self._reshaping
        if operators.has_axes(node):
            return self._gather if node.op_type in ("Gather", "GatherND") else self._along_axes
        return {"Expand": self._expand, "Resize": self._resize, "ScatterND": self._scatter}.get(node.op_type)

    def _row_by_row(self, node: ir.Node) -> None:
        if any(value in self._single for value in node.inputs[1:]) or not operators.keeps_rows(node):
            raise _Unbatchable

    def _broadcasting(self, node: ir.Node) -> None:
        shape = self._shape(node.outputs[0])
        operands = [(index, value, self._shape(value)) for index, value in enumerate(node.inputs) if value is not None]
        if node.op_type == "MatMul":
            if len(operands[0][2]) > 1 and len(operands[1][2]) <= 2 and operands[1][1] not in self._single:
                return
            if min(len(own) for _, _, own in operands) < 2:
                raise _Unbatchable
        rows_line_up = len(shape) > (2 if node.op_type == "MatMul" else 0) and all(
            (len(own), own[:1]) == (len(shape), shape[:1])
            if value in self._single
            else len(own) < len(shape) or own[0] == 1
            for _, value, own in operands
        )
        for index, value, own in [] if rows_line_up else operands:
            if value in self._single:
                node.replace_input_with(index, self._apart(value, (1,) * (len(shape) - len(own)) + own))

    def _reshaping(self, node: ir.Node) -> None:
        source, shape = _present(node.inputs[0]), self._shape(node.outputs[0]) or (1,)
        self._become_reshape(node, source, self._rows(shape[0], (self._shape(source) or (1,))[0]), *shape[1:])

    def _along_axes(self, node: ir.Node) -> None:
        tensors = range(len(node.inputs) if node.op_type in operators.SEVERAL_TENSORS else 1)
        if any(value in self._single for value in node.inputs[len(tensors) :]):
            raise _Unbatchable
        rank = len(self._shape(node.inputs[0]))
        apart = operators.touches_first_axis(node, rank)
        for index in tensors:
            value = self._spread(node.inputs[index])
            node.replace_input_with(index, self._apart(value) if apart else value)
        if apart:
            operators.shift_axes(node, rank, self._build)

    def _gather(self, node: ir.Node) -> None:
        data, indices = map(_present, node.inputs)
        plain = node.op_type == "Gather"
        if plain and indices not in self._single:
            self._along_axes(node)
            return
        shape, index_shape = self._shape(data), self._shape(indices) or (1,)
        axis = node.attributes.get_int("axis" if plain else "batch_dims", 0) % len(shape)
        if axis and not (plain and math.prod(shape[:axis]) == 1):
            raise _Unbatchable
        rows = self._apart(self._spread(indices), index_shape)
        if data in self._single:  # each picture's rows lie further down
            step = shape[axis] * (np.arange(1 if plain else index_shape[-1]) == 0)
            numbers = self._reshape(self._numbers(indices), -1, *[1] * len(index_shape))
            rows = self._op("Add", rows, self._op("Mul", numbers, step.astype(_dtype(indices))))
        picked = self._op(node.op_type, self._reshape(data, -1, *shape[axis + 1 :]) if axis else data, rows)
        first, *rest = self._shape(node.outputs[0]) or (1,)
        self._become_reshape(node, picked, self._rows(first, 1), *rest)

    def _expand(self, node: ir.Node) -> None:
        source, shape = node.inputs[0], self._shape(node.outputs[0])
        own = self._shape(source)
        if (len(own), own[:1]) == (len(shape), shape[:1]):
            shape = shape[1:]
        else:
            node.replace_input_with(0, self._apart(source, (1,) * (len(shape) - len(own)) + own))
        node.replace_input_with(1, self._build.constant(integers(1, *shape)))

    def _resize(self, node: ir.Node) -> None:
        own, shape = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        if own[0] != shape[0] or any(value in self._single for value in node.inputs[1:]):
            raise _Unbatchable
        if operand(node, 3) is None or 0 not in node.attributes.get_ints("axes", [0]):
            return
        if "axes" in node.attributes:
            raise _Unbatchable
        scales = np.divide(shape, own).astype(np.float32)
        if self._size is not None:
            node.replace_input_with(3, self._build.constant(integers(self._size * shape[0], *shape[1:])))
        elif (scales.astype(float) * own == shape).all() and not operators.aligns_corners(node):
            node.replace_input_with(2, self._build.constant(scales))
            node.resize_inputs(3)
        else:
            rows = self._build.slice(self._op("Shape", _present(node.inputs[0])), 0, 0, 1)
            node.replace_input_with(3, self._op("Concat", rows, integers(*shape[1:]), axis=0))

    def _scatter(self, node: ir.Node) -> None:
        """Indices address the leading axes, so the batch waits at the end."""
        shape = self._shape(node.outputs[0])
        if constant(node.inputs[1]) is None:
            raise _Unbatchable
        data, updates = (self._apart(self._spread(value)) for value in node.inputs[::2])
        last = [self._op("Transpose", value, perm=[*range(1, len(value.shape or ())), 0]) for value in (data, updates)]
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        scattered = self._op("ScatterND", last[0], _present(node.inputs[1]), last[1], **attributes)
        _become(node, "Transpose", [scattered], perm=[len(shape), *range(len(shape))])

    def _become_reshape(self, node: ir.Node, source: ir.Value, *shape: int) -> None:
        _become(node, "Reshape", [source, self._build.constant(integers(*shape))], **self._reshape_attributes())

    def _spread(self, value: ir.Value | None) -> ir.Value:
        """A constant, once for every picture."""
        value = _present(value)
        if value in self._single:
            return value
        shape, data = self._shape(value), constant(value)
        if self._size is not None and data is not None:
            spread = self._build.constant(np.concatenate([np.atleast_1d(data)] * self._size))
        elif value.dtype == ir.DataType.BOOL:
            raise _Unbatchable
        else:
            zeros = self._reshape(self._zeros(value), -1, *[1] * len(shape))
            spread = self._reshape(self._op("Add", zeros, value), self._rows((shape or (1,))[0]), *shape[1:])
        self._mark(spread, shape)
        return spread

    def _zeros(self, like: ir.Value) -> ir.Value:
        """[B], made from the picture and not from its shape: old TensorRT versions handle shape tensors badly."""
        picture = self._graph.inputs[0]
        shape = self._shape(picture)
        corner = self._op("Slice", self._reshape(picture, -1, math.prod(shape)), *map(integers, (0, 1, 1)))
        zeros = self._op("Mul", corner, np.zeros((), _dtype(picture)))
        return zeros if zeros.dtype == like.dtype else self._op("Cast", zeros, to=like.dtype)

    def _numbers(self, like: ir.Value) -> ir.Value:
        """0, 1, ... B - 1."""
        if self._size is not None:
            return self._build.constant(np.arange(self._size, dtype=_dtype(like)))
        count = self._op("Gather", self._op("Shape", self._zeros(like)), np.array(0, np.int64))
        numbers = self._op("Range", np.array(0, np.int64), count, np.array(1, np.int64))
        return numbers if numbers.dtype == like.dtype else self._op("Cast", numbers, to=like.dtype)

    def _apart(self, value: ir.Value | None, shape: Shape | None = None) -> ir.Value:
        """[B, d0, d1, ...] from [B * d0, d1, ...]."""
        own = self._shape(value)
        return self._reshape(_present(value), self._rows(1, (own or (1,))[0]), *(own if shape is None else shape))

    def _join(self, value: ir.Value, shape: Shape) -> None:
        """Gives the readers of `value`, [B, d0, d1, ...], the tensor [B * d0, d1, ...] in its place."""
        uses = list(value.uses())
        joined = self._reshape(value, self._rows((shape or (1,))[0], 1), *shape[1:])
        joined.name, value.name = value.name, joined.name
        for reader, index in uses:
            reader.replace_input_with(index, joined)
        for index, output in enumerate(self._graph.outputs):
            if output is value:
                self._graph.outputs[index] = joined
        self._mark(joined, shape)

    def _rows(self, rows: int, source_rows: int | None = None) -> int:
        """How a Reshape spells `rows` for each picture."""
        return rows * self._size if self._size is not None else 0 if rows == source_rows else -1

    def _mark(self, value: ir.Value, shape: Shape) -> None:
        self._single[value] = shape
        rows = (shape or (1,))[0]
        first = rows * self._size if self._size is not None else "batch" if rows == 1 else f"batch*{rows}"
        value.shape = ir.Shape([first, *shape[1:]])

    def _shape(self, value: ir.Value | None) -> Shape:
        shape = self._single.get(_present(value), static_shape(value))
        if shape is None:
            raise _Unbatchable
        return shape

    def _reshape(self, value: ir.Value, *shape: int) -> ir.Value:
        return self._op("Reshape", value, integers(*shape), **self._reshape_attributes())

    def _reshape_attributes(self) -> dict[str, int]:
        """TensorRT 8.4 wants the default spelt out."""
        return {"allowzero": 0} if self._graph.opset_imports[""] >= 14 else {}

    def _op(self, op_type: str, *operands: ir.Value | np.ndarray, **attributes: Any) -> ir.Value:
        value = self._build.op(op_type, *operands, **attributes)
        nodes.infer(self._graph[-1], dict(self._graph.opset_imports))
        return value


def _become(node: ir.Node, op_type: str, inputs: list[ir.Value], **attributes: Any) -> None:
    """Makes the node another, which keeps its name and its output."""
    node.op_type = op_type
    node.attributes.clear()
    node.attributes.update((attribute.name, attribute) for attribute in ir.convenience.convert_attributes(attributes))
    node.resize_inputs(len(inputs))
    for index, value in enumerate(inputs):
        node.replace_input_with(index, value)


def _present(value: ir.Value | None) -> ir.Value:
    if value is None:
        raise _Unbatchable
    return value


def _dtype(value: ir.Value) -> np.dtype:
    if value.dtype is None:
        raise _Unbatchable
    return value.dtype.numpy()
