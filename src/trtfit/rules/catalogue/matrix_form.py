"""Before 8.4, a Gemm with constant weights becomes a fully connected layer, which fits only its commonest form.
TensorRT 7 takes a MatMul's vector for a matrix of one row, on either side. The parser of 8.2 gives a MatMul's constant
matrix and its transposed copy the same name, which 8.5's library refuses; 8.2's own is not known to."""

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant, operand, static_shape
from ..cannot import Cannot
from ..reading import attribute, computed, needed_rank, rank, size, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    if node.op_type == "Gemm":
        return _gemm(node, write)
    return _with_vector(node, write) if _not_matrices(node) else _stacked(node, write)


def _gemm(node: ir.Node, write: Writer) -> ir.Value:
    if _not_matrices(node):
        raise Cannot("ONNX defines it for two axes only")
    sides = zip((source(node), source(node, 1)), ("transA", "transB"), strict=True)
    result = write.op("MatMul", *(write.transpose(x, (1, 0)) if attribute(node, flag, 0) else x for x, flag in sides))
    alpha, beta, bias = attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0), operand(node, 2)
    if alpha != 1:
        result = write.op("Mul", result, alpha)
    if bias is None:
        return result
    return write.op("Add", result, bias if beta == 1 else write.op("Mul", bias, beta))


def _with_vector(node: ir.Node, write: Writer) -> ir.Value:
    first, second = source(node), source(node, 1)
    if rank(first) == 1:
        product = write.op("MatMul", _with_axis(write, first, 0), second)
        return write.with_axes("Squeeze", product, [needed_rank(product) - 2])
    product = write.op("MatMul", first, _with_axis(write, second, 1))
    return write.with_axes("Squeeze", product, [needed_rank(product) - 1])


def _stacked(node: ir.Node, write: Writer) -> ir.Value:
    product = write.op("MatMul", *(_with_axis(write, source(node, side), 0) for side in (0, 1)))
    return write.with_axes("Squeeze", product, [0])


def _with_axis(write: Writer, value: ir.Value, axis: int) -> ir.Value:
    data = constant(value)
    return write.with_axes("Unsqueeze", value, [axis]) if data is None else write.constant(np.expand_dims(data, axis))


def _not_matrices(node: ir.Node) -> bool:
    return not {rank(value) for value in node.inputs[:2]} <= {2, None}


def _has_weights(node: ir.Node) -> bool:
    return computed(node, 0) and not computed(node, 1)


def _fully_connected(node: ir.Node) -> bool:
    """Whether 7.2 to 8.2 take it for that layer."""
    plain_bias = operand(node, 2) is None or (not computed(node, 2) and rank(operand(node, 2)) == 1)
    return _has_weights(node) and plain_bias and attribute(node, "alpha", 1.0) == attribute(node, "beta", 1.0) == 1


def _one_bias_for_all(node: ir.Node) -> bool:
    columns = size(operand(node, 1), 0 if attribute(node, "transB", 0) else 1)
    return _fully_connected(node) and static_shape(operand(node, 2)) == (1,) and columns != 1


def _one_column(node: ir.Node) -> bool:
    return size(operand(node, 0), 1) == 1


def _vector_times(node: ir.Node, least_rank: int) -> bool:
    return rank(operand(node, 0)) == 1 and (rank(operand(node, 1)) or 0) >= least_rank


_NO_BIAS = "Gemm has constant weights and no bias"
_COLUMN = "Gemm's data has one column, and is taken for a vector"

# fmt: off
RULE = Rule(
    "matrix-form",
    [
        Fault("Gemm", "Gemm does not work on two axes", _not_matrices),
        Fault("Gemm", _NO_BIAS + ", which kills the process", lambda node: _has_weights(node) and len(node.inputs) < 3,
              until=(8, 0)),
        Fault("Gemm", _NO_BIAS + ", and gets no outputs", lambda node: _fully_connected(node) and len(node.inputs) < 3,
              since=(8, 0), until=(8, 4)),
        Fault("Gemm", "Gemm has one bias for all its outputs, and gets one output", _one_bias_for_all, since=(7, 2),
              until=(8, 4)),
        Fault("Gemm", "Gemm's transA is ignored", lambda node: _fully_connected(node) and attribute(node, "transA", 0),
              Kind.WRONG, since=(7, 2), until=(8, 4)),
        Fault("Gemm", _COLUMN, _one_column, Kind.WRONG, until=(7, 2)),
        Fault("Gemm", _COLUMN, lambda node: _one_column(node) and not _fully_connected(node), Kind.WRONG, since=(7, 2),
              until=(8, 4)),
        Fault("MatMul", "MatMul takes a matrix times a vector",
              lambda node: rank(operand(node, 1)) == 1 and (rank(operand(node, 0)) or 0) > 1, until=(8, 0)),
        Fault("MatMul", "MatMul takes a vector times a matrix, and its result keeps an extra axis",
              lambda node: _vector_times(node, 2), Kind.WRONG, until=(8, 0)),
        Fault("MatMul", "MatMul takes a vector times a stack of matrices", lambda node: _vector_times(node, 3),
              since=(8, 0)),
        Fault("MatMul", "MatMul's constant matrix is named twice, which the library may refuse",
              lambda node: _has_weights(node) and [rank(value) for value in node.inputs] == [2, 2], Kind.UNKNOWN,
              since=(8, 2), until=(8, 4)),
    ],
    "written as a MatMul in a form that the parser reads rightly",
    repair,
)
# fmt: on
