"""Old versions keep BOOL to comparisons, logic and Where's condition, and move or convert it nowhere else."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ..reading import INTEGERS, attribute, dtype, is_constant, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer

BOOL = ir.DataType.BOOL
_MOVES = "Concat Slice Split Tile Expand"
_OTHERS = "ReduceMax ReduceMin Resize Upsample Pad DepthToSpace SpaceToDepth"


def _number(write: Writer, value: ir.Value) -> ir.Value:
    if is_constant(value):
        return write.cast(value, ir.DataType.FLOAT)
    return write.op("Where", value, np.ones((), np.float32), np.zeros((), np.float32))


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    if node.op_type == "Cast":
        if dtype(node) == BOOL:
            return [write.cast(_number(write, source(node)), ir.DataType(attribute(node, "to")))]
        return [write.op("Not", write.op("Equal", source(node), 0))]
    operands = [
        _number(write, value) if value and value.dtype == BOOL and (index or node.op_type != "Where") else value
        for index, value in enumerate(node.inputs)
    ]
    return [value if value.dtype == BOOL else write.op("Greater", value, 0.5) for value in write.again(node, operands)]


def _reads_bool(node: ir.Node) -> bool:
    return dtype(node, 1 if node.op_type == "Where" else 0) == BOOL


def _casts(node: ir.Node, to_bool: bool) -> bool:
    to = attribute(node, "to")
    return to == BOOL and dtype(node) not in (BOOL, None) if to_bool else _reads_bool(node) and to in INTEGERS


_BOOL_DATA = "{op} works on BOOL data"

# fmt: off
RULE = Rule(
    "bool-data",
    [
        Fault(_MOVES, _BOOL_DATA, _reads_bool, until=(8, 0)),
        Fault("Gather GatherElements GatherND", _BOOL_DATA, _reads_bool, until=(8, 5), message="bool-gather"),
        Fault("Where", _BOOL_DATA, _reads_bool, until=(8, 5), message="bool-where"),
        Fault("Equal", _BOOL_DATA, _reads_bool, until=(8, 5), message="elementwise"),
        Fault(_OTHERS, _BOOL_DATA, _reads_bool),
        Fault("Cast", "a Cast leads to BOOL, which this TensorRT does not document", lambda node: _casts(node, True),
              Kind.UNKNOWN, until=(8, 5)),
        Fault("Cast", "a Cast leads from BOOL to integers, which this TensorRT does not document",
              lambda node: _casts(node, False), Kind.UNKNOWN, until=(8, 2)),
    ],
    "done on 0 and 1 in FLOAT",
    repair,
)
# fmt: on
