"""GatherElements came with 8.0 and GatherND with 8.2. With static shapes, both are a Gather from the flattened
data."""

import math
from functools import reduce

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant, operand
from ..cannot import Cannot
from ..indexing import from_start
from ..reading import attribute, dynamic, needed_shape, source, table_size
from ..rule import Fault, Rule, missing
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, indices = source(node), source(node, 1)
    shape, picks = needed_shape(data), needed_shape(indices)
    if node.op_type == "GatherElements":
        axis = attribute(node, "axis", 0) % len(shape)
        axes, columns, fixed = len(shape), {axis: indices}, [other for other in range(len(shape)) if other != axis]
    else:
        batch, picks, depth = attribute(node, "batch_dims", 0), picks[:-1], picks[-1]
        axes, fixed = batch + depth, list(range(batch))
        columns = {batch + number: _column(write, indices, number) for number in range(depth)}
    if axes > len(shape) or not columns:
        raise Cannot("its indices do not fit its data")
    table_size(*(picks[axis] for axis in fixed))
    strides = [math.prod(shape[axis + 1 : axes]) for axis in range(axes)]
    places = np.indices(picks, sparse=True)
    offset = sum((places[axis] * strides[axis] for axis in fixed), np.zeros((), np.int64))
    terms = []
    for axis, column in columns.items():
        column = from_start(write, write.cast(column, ir.DataType.INT64), data, axis)
        known = constant(column)
        if known is not None:
            offset = offset + known * strides[axis]
        else:
            terms.append(column if strides[axis] == 1 else write.op("Mul", column, strides[axis]))
    if offset.any() or not terms:
        terms.append(write.constant(np.asarray(offset, np.int64)))
    rows = write.to_shape(data, (math.prod(shape[:axes]), *shape[axes:]))
    return write.op("Gather", rows, reduce(lambda total, term: write.op("Add", total, term), terms), axis=0)


def _column(write: Writer, indices: ir.Value, number: int) -> ir.Value:
    known = constant(indices)
    if known is not None:
        return write.constant(known[..., number])
    return write.take(indices, len(needed_shape(indices)) - 1, np.array(number))


# fmt: off
RULE = Rule(
    "gather-by-element",
    [
        *missing("GatherElements GatherND"),
        Fault("GatherElements", "GatherElements works on a dynamic shape",
              lambda node: dynamic(operand(node, 0)) or dynamic(operand(node, 1)), since=(8, 0), until=(8, 2),
              message="gather-elements"),
    ],
    "written as a Gather from the flattened data",
    repair,
)
# fmt: on
