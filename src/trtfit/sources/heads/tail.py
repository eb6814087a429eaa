"""The part of a model behind its last learnt layers, which can be run on made-up numbers to see what it does."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import FP32_PREFIX
from ...graph.edit import constant, cut, reads, static_shape
from ...graph.evaluate import Session
from .columns import Columns

Values = dict[ir.Value, np.ndarray]

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "QLinearConv", "ConvInteger")
_CARRIERS = ("Cast", "DequantizeLinear", "QuantizeLinear", "Reshape", "Transpose")
_WILD = 6.0  # far enough out for a sigmoid to show both its ends


class Tail:
    """Since the learnt layers are left out, what it shows holds for any weights, trained or not."""

    def __init__(self, model: ir.Model, outputs: Sequence[ir.Value]) -> None:
        self._model = model
        self.outputs = list(dict.fromkeys(outputs))
        inputs: dict[ir.Value, None] = {}
        found: set[ir.Node] = set()
        pending = list(self.outputs)
        while pending:
            value = pending.pop()
            node = value.producer()
            if value.is_graph_input() or is_learnt(value):
                inputs[value] = None
            elif node is not None and node not in found:
                found.add(node)
                pending.extend(reads(node))
        self.inputs = list(inputs)
        self.nodes = [node for node in model.graph if node in found]

    @cached_property
    def at_rest(self) -> Values:
        """The outputs when the layers give zeros: boxes are then their anchors."""
        return self.run([])

    @cached_property
    def wild(self) -> Values:
        """The outputs when the layers give large numbers: probabilities are still between 0 and 1."""
        return self.run(self.inputs)

    @cached_property
    def one_at_a_time(self) -> list[Values]:
        """The outputs when only one layer is wild, for each layer."""
        return [self.run([value]) for value in self.inputs]

    @property
    def convolutional(self) -> bool:
        """Whether every layer gives a map of cells."""
        return all(_channel_axis(value) == 1 and len(static_shape(value) or ()) == 4 for value in self.inputs)

    @cached_property
    def cell_numbers(self) -> Values:
        """For each element of the outputs, the number of the cell that moves it; of several, their bits together."""
        noise = self.noise(self.inputs, spread=1)
        numbers = {value: np.zeros(data.shape, np.int32) for value, data in self.at_rest.items()}
        cells = {value: np.arange(math.prod(data.shape[2:])).reshape(data.shape[2:]) for value, data in noise.items()}
        for bit in range(max((each.size - 1 for each in cells.values()), default=0).bit_length()):
            run = self.given({value: noise[value] * (cells[value] >> bit & 1 == 1) for value in self.inputs})
            for value, data in run.items():
                numbers[value] |= (data != self.at_rest[value]).astype(np.int32) << bit
        return numbers

    @cached_property
    def on_a_ramp(self) -> Values:
        """The outputs when each channel gives a little more than the one before it."""
        ramps = {}
        for value in self.inputs:
            shape, axis = static_shape(value) or (1,), _channel_axis(value)
            ramp = np.linspace(-1, 1, shape[axis], dtype=np.float32)
            ramps[value] = ramp.reshape(-1, *[1] * (len(shape) - 2)) if axis == 1 else ramp
        return self.given(ramps)

    def keep_in_fp32(self) -> None:
        """FP16 counts whole pixels only up to 2048, and INT8 would flatten the scores."""
        for node in self.nodes:
            node.name = FP32_PREFIX + (node.name or node.outputs[0].name or "")

    def moved(self, columns: Columns, run: Values) -> np.ndarray:
        """Which of their elements are not as they are at rest."""
        return columns.of(run[columns.value]) != columns.of(self.at_rest[columns.value])

    def run(self, stirred: Sequence[ir.Value], spread: float = _WILD) -> Values:
        return self.given(self.noise(stirred, spread))

    def noise(self, stirred: Sequence[ir.Value], spread: float = _WILD) -> Values:
        """The same numbers each time."""
        random = np.random.default_rng(0)
        return {value: spread * random.standard_normal(static_shape(value) or (), np.float32) for value in stirred}

    def given(self, data: Mapping[ir.Value, np.ndarray | float]) -> Values:
        """The outputs when these layers give these numbers, and the others zeros."""
        feeds = {}
        for value in self.inputs:
            dtype = (value.dtype or ir.DataType.FLOAT).numpy()
            feeds[value.name or ""] = np.full(static_shape(value) or (), data.get(value, 0), dtype)
        return dict(zip(self.outputs, self._session(feeds), strict=True))

    @cached_property
    def _session(self) -> Session:
        return Session(cut(self._model, self.inputs, self.outputs), threads=1)


def is_learnt(value: ir.Value) -> bool:
    """Whether it is the output of a layer with weights, or of the bias or gain that follows one."""
    node = value.producer()
    if node is None:
        return False
    variable = [operand for operand in reads(node) if operand.const_value is None]
    if node.op_type in _LAYERS:
        return not (_takes_expectation(node) or _rearranges_box(node))
    if node.op_type not in ("Add", "Mul", "BatchNormalization") or len(variable) != 1 or len(variable[0].uses()) > 1:
        return False
    layer = variable[0].producer()
    per_channel = all(_is_vector(operand) for operand in reads(node) if operand is not variable[0])
    return per_channel and layer is not None and layer.op_type in _LAYERS and is_learnt(variable[0])


def layer_of(value: ir.Value) -> ir.Node | None:
    """The layer behind a learnt value, past its bias or gain."""
    node = value.producer()
    if node is None or node.op_type in _LAYERS:
        return node
    return next((layer_of(operand) for operand in reads(node) if operand.const_value is None), None)


def _channel_axis(value: ir.Value) -> int:
    layer = layer_of(value)
    return -1 if layer is not None and layer.op_type in ("Gemm", "MatMul") else 1


def _rearranges_box(node: ir.Node) -> bool:
    """Export scripts turn centres and sizes into corners with a matrix of halves and ones."""
    matrices = [constant(value) for value in node.inputs if static_shape(value) == (4, 4)]
    return node.op_type == "MatMul" and any(each is not None and not (2 * each % 1).any() for each in matrices)


def _takes_expectation(node: ir.Node) -> bool:
    """YOLOv8 and its kin turn a softmax over distances into one distance with a layer of fixed weights."""
    source = node.inputs[0].producer() if node.inputs[0] is not None else None
    while source is not None and source.op_type in _CARRIERS and source.inputs[0] is not None:
        source = source.inputs[0].producer()
    return source is not None and source.op_type == "Softmax" and _is_vector(node.inputs[1])


def _is_vector(value: ir.Value | None) -> bool:
    return sum(size > 1 for size in static_shape(value) or ()) <= 1
