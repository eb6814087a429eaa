"""INT8: symmetric scales from pictures, written as Q/DQ nodes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import copy, reads, stays_fp32, tidy, upstream
from .clips import spell_out_clips, without_clip
from .ranges import STEPS, peaks, rounding_noise

PER_CHANNEL_OPSET = 13
_BEARABLE_NOISE = 0.07  # docs/precision.md has what this was chosen on
_SPARED = (0.1, 0.2, 0.35, 0.5)  # of the convolutions; where more are noisy, it is the calibration that is bad
_FUSED = ("Relu", "Clip")  # into the convolution before them, whose own result is then never rounded

Scales = Mapping[str, float]


def calibrate(network: ir.Model, inputs: Iterable[np.ndarray]) -> dict[str, float]:
    """A scale for the input of each quantised convolution, from prepared pictures."""
    return scales_of(network, [_source(node) for node in _convolutions(network.graph)], inputs)


def scales_of(network: ir.Model, names: Sequence[str], inputs: Iterable[np.ndarray]) -> dict[str, float]:
    # A picture's own peak, averaged: the peak over all pictures spends the range on one outlier.
    return {name: max(float(sizes.mean()), 1e-6) / STEPS for name, sizes in peaks(network, names, inputs).items()}


def to_spare(network: ir.Model, scales: Scales, inputs: Iterable[np.ndarray]) -> list[set[str]]:
    """Ever larger sets of tensors to leave in floating point, the most sensitive first.

    The first holds the few that one scale cannot serve, as those with a channel far louder than the others.
    """
    sources = {node.outputs[0].name or "": _source(node) for node in _convolutions(network.graph)}
    noise = rounding_noise(network, {name: scales[source] for name, source in sources.items()}, inputs)
    worst = sorted(noise, key=lambda name: -noise[name])
    first, *later = (worst[: math.ceil(share * (len(noise) - 1))] for share in _SPARED)
    fragile = [name for name in first if noise[name] > _BEARABLE_NOISE]
    return [{sources[name] for name in names} for names in (fragile, first, *later)]


def quantise(network: ir.Model, scales: Scales, stored: Collection[str] = ()) -> ir.Model:
    """A copy with Q/DQ nodes. Before opset 13 its weights are only rounded, which is enough to judge the loss.

    A tensor is rounded for the convolutions that read it; one of those `stored`, for all its readers.
    """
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

    def activation(source: ir.Value) -> ir.Value:
        scale = scales[source.name or ""]
        plain = without_clip(build, source, scale)
        plain.type, plain.shape = source.type, source.shape
        return rounded(plain, np.array(scale, np.float32))

    convolutions = _convolutions(graph)
    readers = {value: list(value.uses()) for node in graph for value in node.outputs if value.name in stored}
    quantised = {value: activation(value) for value in readers}
    for node in [node for node in convolutions if _source(node) in scales]:
        source, weights = node.inputs[:2]
        assert source is not None and weights is not None and weights.const_value is not None
        if source not in quantised:
            quantised[source] = activation(source)
        data = weights.const_value.numpy()
        steps = np.maximum(np.abs(data).max(axis=(1, 2, 3), keepdims=True), 1e-6) / np.float32(STEPS)
        node.replace_input_with(0, quantised[source])
        if model.opset_imports[""] >= PER_CHANNEL_OPSET:
            axis = {"axis": 0} if len(steps) > 1 else {}  # TensorRT 8.0 refuses an axis beside a single scale
            node.replace_input_with(1, rounded(weights, steps.squeeze(), **axis))
            node.attributes["kernel_shape"] = ir.AttrInt64s("kernel_shape", data.shape[2:])  # the parser needs it now
        else:
            node.replace_input_with(1, build.constant(np.round(data / steps) * steps))
    for source, result in quantised.items():  # a shortcut in INT8 lets TensorRT fuse its addition into a convolution
        for node, index in source.uses():
            if (node.op_type == "Add" or (node, index) in readers.get(source, ())) and not stays_fp32(node):
                node.replace_input_with(index, result)
    for result in [node.outputs[0] for node in convolutions]:  # only a calibration cache has scales for these
        if result.name in scales and result not in quantised:
            uses = [use for use in result.uses() if use.node.op_type not in _FUSED]
            kept = rounded(result, np.array(scales[result.name or ""], np.float32))
            for node, index in uses:
                node.replace_input_with(index, kept)
    graph.sort()
    spell_out_clips(build, graph)
    graph.sort()
    tidy(model)
    return model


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
