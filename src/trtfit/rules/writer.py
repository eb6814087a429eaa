"""A builder for repairs: what it writes takes a faulty node's place."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ..graph import nodes
from ..graph.builder import Builder, Operand, integers
from ..graph.edit import constant
from ..targets.tensorrt import TensorRT
from .cannot import Cannot
from .reading import FLOATS, needed_rank

Results = ir.Value | Sequence[ir.Value | None]


class Writer(Builder):
    """New nodes get their types and shapes at once, and wait until `replace` puts them into the graph.

    A plain number among the operands takes the type of the node's data.
    """

    def __init__(self, model: ir.Model, tensorrt: TensorRT, opset: int) -> None:
        super().__init__(model.graph, "repair/", opset)
        self.tensorrt = tensorrt
        self.exact = True  # a repair that only comes close clears this
        self._waiting: list[ir.Node] = []

    def again(self, node: ir.Node, operands: Sequence[Operand]) -> Sequence[ir.Value]:
        """The same node on other operands, still in its own opset."""
        return self.node(node.op_type, operands, dict(node.attributes), len(node.outputs), opset=node.version)

    def like(self, value: ir.Value, data: Any) -> np.ndarray:
        """`data` in the type of `value`."""
        if value.dtype is None:
            raise Cannot(f"the type of '{value.name}' is not known")
        return np.asarray(data).astype(value.dtype.numpy())

    def cast(self, value: ir.Value, dtype: ir.DataType | None) -> ir.Value:
        if dtype is None:
            raise Cannot("the type of its result is not known")
        if value.dtype == dtype:
            return value
        data = constant(value)
        return self.op("Cast", value, to=int(dtype)) if data is None else self.constant(data.astype(dtype.numpy()))

    def floating(self, value: ir.Value) -> ir.Value:
        """Integers as FLOAT, which is exact only up to 2**24."""
        if value.dtype in FLOATS:
            return value
        self.exact = False
        return self.cast(value, ir.DataType.FLOAT)

    def to_shape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        if value.shape is not None and value.shape == tuple(shape):
            return value
        if 0 in shape:
            raise Cannot("it works on an empty tensor")
        data = constant(value)
        return self.op("Reshape", value, integers(*shape)) if data is None else self.constant(data.reshape(shape))

    def take(self, value: ir.Value, axis: int, indices: np.ndarray) -> ir.Value:
        return self.op("Gather", value, indices.astype(np.int64), axis=axis)

    def transpose(self, value: ir.Value, order: Sequence[int]) -> ir.Value:
        if list(order) == sorted(order):
            return value
        data = constant(value)  # old parsers transpose few constants
        if data is not None:
            return self.constant(data.transpose(order))
        return self.op("Transpose", value, perm=[*map(int, order)])

    def swap_with_last(self, value: ir.Value, axis: int) -> ir.Value:
        order = list(range(needed_rank(value)))
        order[axis], order[-1] = order[-1], order[axis]
        return self.transpose(value, order)

    def truncate(self, value: ir.Value) -> ir.Value:
        return self.op("Where", self.op("Less", value, 0), self.op("Ceil", value), self.op("Floor", value))

    def replace(self, old: ir.Node, results: Results) -> list[ir.Node]:
        """Puts the waiting nodes in the place of `old`, and returns them. Its outputs' names live on."""
        graph = old.graph
        assert graph is not None
        values = [results] if isinstance(results, ir.Value) else results
        pairs: dict[ir.Value, ir.Value] = {}
        for output, value in itertools.zip_longest(old.outputs, values):
            if output is None or not output.name:
                continue
            if value is None:
                if output.uses() or output.is_graph_output():
                    raise Cannot(f"its output '{output.name}' has no equivalent")
            else:
                own = value.producer() in self._waiting and value not in pairs.values()
                pairs[output] = value if own else self.op("Identity", value)
        made = self.insert(graph, old, old.name or old.op_type)
        for output, value in pairs.items():
            value.type = value.type or output.type
            if value.shape is None or (output.shape is not None and output.shape.is_static()):
                value.shape = output.shape
            output.replace_all_uses_with(value, replace_graph_outputs=True)
        graph.remove(old, safe=True)
        for output, value in pairs.items():
            value.name = output.name
        return made

    def insert(self, graph: ir.Graph, after: ir.Node | None, stem: str) -> list[ir.Node]:
        """Puts the waiting nodes into `graph` after that node, or else first."""
        made, self._waiting = self._waiting, []
        for node in made:
            node.name = f"{stem}/{node.op_type}_{next(self._numbers)}"
        if after is not None:
            graph.insert_after(after, made)
        elif len(graph):
            graph.insert_before(graph[0], made)
        else:
            graph.extend(made)
        return made

    def begin(self) -> None:
        """Forgets what a repair that gave up has left."""
        for node in self._waiting:
            for index in range(len(node.inputs)):
                node.replace_input_with(index, None)
        self._waiting, self.exact = [], True

    def _number_type(self, op_type: str, operands: Sequence[Operand]) -> ir.DataType:
        data = operands[1:] if op_type == "Where" else operands
        return next((item.dtype for item in data if isinstance(item, ir.Value)), None) or ir.DataType.FLOAT

    def _place(self, node: ir.Node) -> None:
        self._name_outputs(node)
        node.version = node.version or self.opset
        nodes.infer(node, {"": node.version})
        self._waiting.append(node)
