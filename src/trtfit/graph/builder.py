"""Writes new nodes in spellings that hold from opset 11 on, and that every TensorRT reads alike."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

Operand = ir.Value | np.ndarray | float


class Builder:
    """Appends nodes to `graph`. Numbers and arrays among the operands become initializers; numbers are float32."""

    def __init__(self, graph: ir.Graph, prefix: str) -> None:
        self.graph = graph
        self._prefix = prefix
        self._numbers = itertools.count()
        self._taken = {*graph.initializers, *(value.name for node in graph for value in node.outputs)}

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        return self.node(op_type, operands, attributes)[0]

    def node(
        self, op_type: str, operands: Sequence[Operand], attributes: dict[str, Any], outputs: int = 1, domain: str = ""
    ) -> Sequence[ir.Value]:
        inputs = [operand if isinstance(operand, ir.Value) else self.constant(operand) for operand in operands]
        node = ir.node(op_type, inputs, attributes, domain=domain, num_outputs=outputs, name=self._name(op_type))
        for value in node.outputs:
            value.name = self._name(op_type.lower())
        self.graph.append(node)
        return node.outputs

    def constant(self, data: np.ndarray | float) -> ir.Value:
        tensor = ir.tensor(data if isinstance(data, np.ndarray) else np.array(data, np.float32))
        value = ir.val(self._name("constant"), tensor.dtype, tensor.shape.numpy(), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def reshape(self, value: ir.Value, *shape: int) -> ir.Value:
        """A 0 keeps that axis. Give every other size: TensorRT 8.0 can fail on a -1."""
        stated = {"allowzero": 0} if self.graph.opset_imports[""] >= 14 else {}  # TensorRT 8.4 has no default
        return self.op("Reshape", value, integers(*shape), **stated)

    def slice(self, value: ir.Value, axis: int, start: int, stop: int) -> ir.Value:
        return self.op("Slice", value, integers(start), integers(stop), integers(axis))

    def concat(self, values: Sequence[ir.Value], axis: int) -> ir.Value:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def clip(self, value: ir.Value, low: float, high: float) -> ir.Value:
        return self.op("Clip", value, low, high)

    def reduce_max(self, value: ir.Value, axis: int) -> ir.Value:
        """Keeps the axis, with size 1."""
        if self.graph.opset_imports[""] >= 18:
            return self.op("ReduceMax", value, integers(axis))
        return self.op("ReduceMax", value, axes=[axis])

    def corners(self, centres: ir.Value, sizes: ir.Value) -> ir.Value:
        """Boxes [B, N, 4] from centres and sizes [B, N, 2]."""
        halves = self.op("Mul", sizes, 0.5)
        return self.concat([self.op("Sub", centres, halves), self.op("Add", centres, halves)], 2)

    def _name(self, stem: str) -> str:
        while (name := f"{self._prefix}{stem}_{next(self._numbers)}") in self._taken:
            pass
        return name


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
