"""INT8: symmetric scales from pictures, as Q/DQ nodes or as TensorRT 7's calibration cache."""

import math
import struct
from collections.abc import Iterable, Mapping

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import copy, reads, stays_fp32, tidy, upstream
from .ranges import STEPS, peaks, rounding_noise

PER_CHANNEL_OPSET = 13
_BEARABLE_NOISE = 0.07  # docs/precision.md has what this was chosen on
_MOST_SPARED = 0.1  # of the convolutions; where more are noisy, it is the calibration that is bad
_CACHE_HEADER = "TRT-7103-EntropyCalibration2"

Scales = Mapping[str, float]


def calibrate(network: ir.Model, inputs: Iterable[np.ndarray]) -> dict[str, float]:
    """A scale for the input of each quantised convolution, from prepared pictures."""
    names = [_source(node) for node in _convolutions(network.graph)]
    # A picture's own peak, averaged: the peak over all pictures spends the range on one outlier.
    return {name: max(float(sizes.mean()), 1e-6) / STEPS for name, sizes in peaks(network, names, inputs).items()}


def fragile(network: ir.Model, scales: Scales, inputs: Iterable[np.ndarray]) -> set[str]:
    """The few tensors that one scale cannot serve, as those with a channel far louder than the others."""
    sources = {node.outputs[0].name or "": _source(node) for node in _convolutions(network.graph)}
    noise = rounding_noise(network, {name: scales[source] for name, source in sources.items()}, inputs)
    worst = sorted(noise, key=lambda name: -noise[name])[: math.ceil(_MOST_SPARED * (len(noise) - 1))]
    return {sources[name] for name in worst if noise[name] > _BEARABLE_NOISE}


def quantise(network: ir.Model, scales: Scales) -> ir.Model:
    """A copy with Q/DQ nodes. Before opset 13 its weights are only rounded, which is enough to judge the loss."""
    model = copy(network)
    graph = model.graph
    build = Builder(graph, "int8/")

    def rounded(value: ir.Value, scale: np.ndarray, **axis: int) -> ir.Value:
        # A constant each: TensorRT does not let Q/DQ nodes share theirs before 8.6.
        zero = np.zeros(scale.shape, np.int8)
        whole = build.op("QuantizeLinear", value, scale, zero, **axis)
        result = build.op("DequantizeLinear", whole, scale, zero, **axis)
        result.type, result.shape = value.type, value.shape
        return result

    quantised = {}
    for node in [node for node in _convolutions(graph) if _source(node) in scales]:
        source, weights = node.inputs[:2]
        assert source is not None and weights is not None and weights.const_value is not None
        if source not in quantised:
            quantised[source] = rounded(source, np.array(scales[source.name or ""], np.float32))
        data = weights.const_value.numpy()
        steps = np.maximum(np.abs(data).max(axis=(1, 2, 3), keepdims=True), 1e-6) / np.float32(STEPS)
        node.replace_input_with(0, quantised[source])
        if model.opset_imports[""] >= PER_CHANNEL_OPSET:
            node.replace_input_with(1, rounded(weights, steps.ravel(), axis=0))
        else:
            node.replace_input_with(1, build.constant(np.round(data / steps) * steps))
    for source, result in quantised.items():  # a shortcut in INT8 lets TensorRT fuse its addition into a convolution
        for node, index in source.uses():
            if node.op_type == "Add" and not stays_fp32(node):
                node.replace_input_with(index, result)
    graph.sort()
    tidy(model)
    return model


def calibration_cache(scales: Scales) -> str:
    """TensorRT runs a layer in floating point where one of its tensors has no scale, as the head's have not."""
    lines = (f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items() if name.isprintable())
    return "\n".join([_CACHE_HEADER, *lines]) + "\n"


def _convolutions(graph: ir.Graph) -> list[ir.Node]:
    """Those to quantise: not the first, which sees the picture, nor the last, whose outputs are boxes and scores."""
    convs = [node for node in graph if node.op_type == "Conv"]
    inner = upstream(value for node in convs for value in reads(node))
    return [node for node in convs[1:] if node in inner and not stays_fp32(node) and _has_fixed_2d_weights(node)]


def _source(conv: ir.Node) -> str:
    return conv.inputs[0].name or "" if conv.inputs[0] is not None else ""


def _has_fixed_2d_weights(conv: ir.Node) -> bool:
    weights = conv.inputs[1]
    return weights is not None and weights.const_value is not None and weights.const_value.shape.rank() == 4
