"""Inputs that decide a shape are worked out before the network runs. They may come from other shapes and from
integer inputs, but not from a FLOAT input."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import FLOATS
from ..rule import Fault, Kind, Rule

_DECIDE_A_SHAPE = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Loop": (0,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
    "Tile": (1,),
    "Upsample": (1,),
}
# What TensorRT can work out beforehand. Behind anything else, the facts end.
_TRACED = {
    *("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Concat", "Gather", "Slice"),
    *("Add", "Sub", "Mul", "Div", "Min", "Max", "Floor", "Ceil", "Relu"),
}


def _inputs_behind(node: ir.Node, indices: tuple[int, ...]) -> list[ir.Value]:
    """The model's inputs whose numbers, and not just whose shapes, go into these operands."""
    pending, seen = [operand(node, index) for index in indices], set()
    while pending:
        value = pending.pop()
        if value is not None and value not in seen:
            seen.add(value)
            producer = value.producer()
            if producer is not None and producer.op_type in _TRACED:
                pending.extend(producer.inputs)
    # Only the main graph imports opsets; a body's inputs are its Loop's own affair.
    return [value for value in seen if value.is_graph_input() and value.graph and value.graph.opset_imports]


def _from_floats(node: ir.Node) -> bool:
    return any(value.dtype in FLOATS for value in _inputs_behind(node, _DECIDE_A_SHAPE[node.op_type]))


# fmt: off
RULE = Rule(
    "shape-from-data",
    [
        Fault(" ".join(_DECIDE_A_SHAPE), "a FLOAT input decides the shape of {op}'s result", _from_floats,
              message="float-shape"),
        Fault("Squeeze Unsqueeze", "an input decides {op}'s axes", lambda node: _inputs_behind(node, (1,)),
              since=(10, 10)),
        Fault("NonZero", "the size of NonZero's result depends on the data, so running it takes an output allocator",
              kind=Kind.WARNING, since=(8, 5)),
    ],
)
# fmt: on
