"""INT8 for TensorRT 7, which takes a scale for each tensor and no Q/DQ nodes."""

import struct
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ...graph.edit import stays_fp32
from .int8 import Scales, scales_of

_HEADER = "TRT-7103-EntropyCalibration2"


def with_tensors_between(network: ir.Model, scales: Scales, inputs: Iterable[np.ndarray]) -> dict[str, float]:
    """Adds the tensors from each quantised convolution to the next, since a layer runs in floating point where one
    of its tensors has no scale. The others, the head's among them, are left without for that reason."""
    scaled = set(scales)
    after, before = set(scaled), set(scaled)
    nodes = [node for node in network.graph if not stays_fp32(node)]
    for node in nodes:
        reached = _names(node.inputs[:1]) <= scaled if node.op_type == "Conv" else _names(node.inputs) & after
        if reached:
            after |= _names(node.outputs)
    for node in reversed(nodes):
        if node.op_type != "Conv" and _names(node.outputs) & before:
            before |= _names(node.inputs)
    settled = scaled | _names(node.inputs[0] for node in nodes if node.op_type == "Conv")  # scaled already, or spared
    floats = {value.name for node in nodes for value in node.outputs if value.dtype == ir.DataType.FLOAT}
    return {**scales_of(network, sorted((after & before & floats) - settled), inputs), **scales}


def text(scales: Scales) -> str:
    lines = (f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items() if name.isprintable())
    return "\n".join([_HEADER, *lines]) + "\n"


def _names(values: Iterable[ir.Value | None]) -> set[str]:
    return {value.name or "" for value in values if value is not None}
