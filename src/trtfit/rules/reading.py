"""Questions about a node, whichever opset spells it. `stamp` must have been run on its model."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ..graph.edit import constant, operand, static_shape
from ..graph.nodes import schema
from .cannot import Cannot

MAX_TABLE = 2**24
INTEGERS = (ir.DataType.INT32, ir.DataType.INT64)
FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE, ir.DataType.BFLOAT16)
REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)


def stamp(model: ir.Model) -> None:
    """Notes the opset on each node: while a model is being repaired, its nodes differ in that."""
    for node in model.graph.all_nodes():
        node.version = model.opset_imports.get("", 1)


def unstamp(model: ir.Model) -> None:
    for node in model.graph.all_nodes():
        node.version = None


def opset(node: ir.Node) -> int:
    return node.version or 1


def differs(node: ir.Node, version: int) -> bool:
    """Whether the operator's definition in that opset is another than the node's own."""
    own, other = schema(node.op_type, opset(node)), schema(node.op_type, version)
    return own is None or other is None or own.since_version != other.since_version


def redefined(ops: str) -> Callable[[ir.Node, int], bool]:
    names = ops.split()
    return lambda node, version: node.op_type in names and differs(node, version)


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


def computed(node: ir.Node, *indices: int) -> bool:
    """Whether one of these inputs is given, and is neither an initializer nor a Constant."""
    values = (operand(node, index) for index in indices)
    return any(value is not None and not is_constant(value) for value in values)


def is_constant(value: ir.Value) -> bool:
    producer = value.producer()
    return value.const_value is not None or (producer is not None and producer.op_type == "Constant")


def setting(node: ir.Node, name: str, index: int) -> list[Any] | None:
    """A list that is an attribute in some opsets and an input in others. None if it is absent or computed."""
    data = attribute(node, name, constant(operand(node, index)))
    return None if data is None else np.ravel(data).tolist()


def needed_setting(node: ir.Node, name: str, index: int) -> list[Any] | None:
    """As `setting`, for a repair, which cannot work with a computed one."""
    if computed(node, index):
        raise Cannot(f"its input '{name}' depends on the data")
    return setting(node, name, index)


def source(node: ir.Node, index: int = 0) -> ir.Value:
    value = operand(node, index)
    if value is None:
        raise Cannot(f"it lacks input {index}")
    return value


def dtype(node: ir.Node, index: int = 0) -> ir.DataType | None:
    value = operand(node, index)
    return None if value is None else value.dtype


def rank(value: ir.Value | None) -> int | None:
    return None if value is None or value.shape is None else len(value.shape)


def size(value: ir.Value | None, axis: int) -> int | None:
    if value is None or value.shape is None or not -len(value.shape) <= axis < len(value.shape):
        return None
    length = value.shape[axis]
    return length if isinstance(length, int) and length >= 0 else None


def dynamic(value: ir.Value | None) -> bool:
    """Whether the shape is known to be open. A shape that ONNX cannot infer may yet be static."""
    return value is not None and value.shape is not None and static_shape(value) is None


def needed_shape(value: ir.Value) -> tuple[int, ...]:
    shape = static_shape(value)
    if shape is None:
        raise Cannot(f"the shape of '{value.name}' depends on the data")
    return shape


def needed_rank(value: ir.Value) -> int:
    if value.shape is None:
        raise Cannot(f"the rank of '{value.name}' is not known")
    return len(value.shape)


def needed_size(value: ir.Value, axis: int) -> int:
    length = size(value, axis)
    if length is None:
        raise Cannot(f"the size of '{value.name}' along axis {axis} depends on the data")
    return length


def table_size(*sizes: int) -> int:
    """The elements of a table of indices or marks that a repair is about to make."""
    if math.prod(sizes) > MAX_TABLE:
        raise Cannot(f"that would take a table of more than {MAX_TABLE} entries")
    return math.prod(sizes)


def used(node: ir.Node, index: int) -> bool:
    return index < len(node.outputs) and bool(node.outputs[index].uses() or node.outputs[index].is_graph_output())


def given(node: ir.Node, index: int) -> bool:
    """Whether the node names this output, used or not."""
    return index < len(node.outputs) and bool(node.outputs[index].name)


def made_by(value: ir.Value | None, *ops: str) -> ir.Node | None:
    producer = None if value is None else value.producer()
    return producer if producer is not None and producer.op_type in ops else None
