"""Writes a graph's QuantizeLinear and DequantizeLinear nodes anew, with the same results."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..graph.edit import constant, operand
from .reading import attribute, computed, dtype, made_by, rank, size, source
from .writer import Writer

QUANTIZE, DEQUANTIZE = OPS = ("QuantizeLinear", "DequantizeLinear")
_FLOAT, _INT8, _UINT8, _INT32 = ir.DataType.FLOAT, ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT32


class _Grid(NamedTuple):
    """The numbers that a node rounds to. Its arrays broadcast against the node's data."""

    scale: np.ndarray
    zero: np.ndarray
    limits: np.iinfo
    axis: int | None  # None for a single scale

    @property
    def symmetric(self) -> bool:
        """Whether it is INT8's, from -128 to 127 steps."""
        return self.limits.bits == 8 and bool((self.zero == self.limits.min + 128).all() and (self.scale > 0).all())

    def real(self, whole: np.ndarray) -> np.ndarray:
        return (whole.astype(np.int64) - self.zero).astype(np.float32) * self.scale


def stored(node: ir.Node) -> ir.DataType | None:
    return node.outputs[0].dtype if node.op_type == QUANTIZE else dtype(node)


def rewrite(graph: ir.Graph, write: Writer, keeps_int8: bool) -> None:
    """Symmetric activations become INT8 if the target `keeps_int8`, and so do the weights beside them. All other
    weights become FLOAT. Other activations are left: as rounding in FLOAT, no engine of theirs could be proved.
    """
    grids = {node: grid for node in graph.all_nodes() if node.op_type in OPS and (grid := _grid(node))}
    pairs = {node: readers for node in grids if node.op_type == QUANTIZE and (readers := _readers(node, grids))}
    symmetric = {node for node in pairs if all(grids[each].symmetric for each in (node, *pairs[node]))}
    in_int8 = keeps_int8 and any(computed(node, 0) for node in symmetric)
    for node, grid in grids.items():
        if node.op_type == DEQUANTIZE and not made_by(operand(node, 0), QUANTIZE):
            _rewrite_lone(write, node, grid, in_int8)
    for node, readers in pairs.items():
        grid, weights, home = grids[node], constant(source(node)), node.graph
        assert home is not None
        if in_int8 and node in symmetric:
            steps = _in_int8(write, QUANTIZE, source(node), grid)
            write.insert(home, node, node.name or node.op_type)
            for reader in readers:
                write.replace(reader, _in_int8(write, DEQUANTIZE, steps, grids[reader]))
        elif weights is not None:
            whole = np.clip(np.rint(weights / grid.scale) + grid.zero, grid.limits.min, grid.limits.max)
            for reader in readers:
                _become_constant(write, reader, grids[reader].real(whole))
        else:
            continue
        home.remove(node, safe=True)


def _grid(node: ir.Node) -> _Grid | None:
    kind, scale, zero = stored(node), constant(operand(node, 1)), constant(operand(node, 2))
    real = dtype(node) if node.op_type == QUANTIZE else node.outputs[0].dtype
    if kind is None or kind not in (_INT8, _UINT8, _INT32) or real != _FLOAT or attribute(node, "block_size", 0):
        return None
    if scale is None or scale.dtype != np.float32 or computed(node, 2):
        return None
    zero = np.zeros(scale.shape) if zero is None else zero
    axes, axis = rank(operand(node, 0)), attribute(node, "axis", 1)
    if zero.size != scale.size or (scale.size != 1 and size(operand(node, 0), axis) != scale.size):
        return None
    axis = axis % axes if axes and scale.size > 1 else None
    shape = () if axis is None else (-1,) + (1,) * ((axes or 0) - axis - 1)
    return _Grid(scale.reshape(shape), zero.reshape(shape).astype(np.int64), np.iinfo(kind.numpy()), axis)


def _readers(node: ir.Node, grids: dict[ir.Node, _Grid]) -> list[ir.Node]:
    """Empty unless its whole numbers are only ever dequantised."""
    readers = list(node.outputs[0].consumers())
    plain = all(reader.op_type == DEQUANTIZE and reader in grids for reader in readers)
    return readers if plain and not node.outputs[0].is_graph_output() else []


def _rewrite_lone(write: Writer, node: ir.Node, grid: _Grid, in_int8: bool) -> None:
    """A DequantizeLinear of stored weights, or of the model's input."""
    whole = constant(source(node))
    if whole is None:
        if dtype(node) != _INT8:
            steps = write.op("Sub", write.cast(source(node), _FLOAT), grid.zero.astype(np.float32))
            write.replace(node, write.op("Mul", steps, grid.scale))
        return
    weights = grid.real(whole)
    is_bias = any(use.idx == 2 for use in node.outputs[0].uses())
    if in_int8 and grid.symmetric and not is_bias:  # TensorRT rounds them itself, to the same whole numbers
        steps = _in_int8(write, QUANTIZE, write.constant(weights), grid)
        write.replace(node, _in_int8(write, DEQUANTIZE, steps, grid))
    else:
        _become_constant(write, node, weights)


def _in_int8(write: Writer, op_type: str, value: ir.Value, grid: _Grid) -> ir.Value:
    """With constants of its own, which nodes cannot share before 8.6."""
    scale = grid.scale if grid.axis is None else grid.scale.ravel()
    attributes = {} if grid.axis is None else {"axis": grid.axis}
    return write.op(op_type, value, scale, np.zeros(scale.shape, np.int8), **attributes)


def _become_constant(write: Writer, node: ir.Node, data: np.ndarray) -> None:
    """Its readers get the constant itself: behind an Identity, a layer's weights would count as computed."""
    value = write.constant(np.asarray(data, np.float32))
    for reader, index in node.outputs[0].uses():
        reader.replace_input_with(index, value)
    if node.outputs[0].is_graph_output():
        write.replace(node, value)
    elif node.graph is not None:
        node.graph.remove(node, safe=True)
