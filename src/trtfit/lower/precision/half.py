"""FP16: finds what would overflow, and writes the precision into the graph for TensorRT 11 and RTX."""

from collections.abc import Iterable

import numpy as np
import onnx
import onnx_ir as ir

from ...core.bundle.manifest import FP32_PREFIX
from ...graph import nodes
from ...graph.builder import Builder
from ...graph.edit import copy, stays_fp32, subgraphs, tidy
from .ranges import peaks

_SAFE = 65504 / 4  # FP16's largest number, with room for pictures that drive the network harder
_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def overflowing(network: ir.Model, inputs: Iterable[np.ndarray]) -> set[str]:
    """The names of the tensors that come too near FP16's limit on these prepared pictures."""
    used = {value for node in network.graph if not stays_fp32(node) for value in (*node.inputs, *node.outputs)}
    floats = [value for value in used if value is not None and value.dtype == _FLOAT]
    measured = peaks(network, [value.name or "" for value in floats], inputs)
    large = {name for name, sizes in measured.items() if not sizes.max() <= _SAFE}
    return large | {value.name or "" for value in floats if _is_large_constant(value)}


def hold_in_fp32(network: ir.Model, tensors: set[str]) -> int:
    """Marks the nodes that make or read these tensors, and counts them."""
    held = [
        node
        for node in network.graph
        if not stays_fp32(node) and any(value and value.name in tensors for value in (*node.inputs, *node.outputs))
    ]
    for node in held:
        node.name = f"{FP32_PREFIX}{node.name}"
    return len(held)


def to_half(network: ir.Model) -> ir.Model:
    """A copy that computes in FP16, with FP32 inputs and outputs."""
    model = copy(network)
    graph = model.graph
    build = Builder(graph, "precision/")
    converted: dict[tuple[ir.Value, ir.DataType], ir.Value] = {}

    def as_type(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if (value, dtype) not in converted:
            if value.const_value is not None:
                result = build.constant(value.const_value.numpy().astype(dtype.numpy()))
            else:
                result = build.op("Cast", value, to=dtype)
                result.type, result.shape = ir.TensorType(dtype), value.shape
            converted[value, dtype] = result
        return converted[value, dtype]

    for node in list(graph):
        halved = not (stays_fp32(node) or subgraphs(node) or any(value.is_graph_output() for value in node.outputs))
        for index, value in enumerate(node.inputs):
            if value is not None and value.dtype in (_FLOAT, _HALF):
                dtype = _HALF if halved and _takes_half(node, index, model.opset_imports[""]) else _FLOAT
                if value.dtype != dtype:
                    node.replace_input_with(index, as_type(value, dtype))
        if halved:
            shapes = [value.shape for value in node.outputs]
            nodes.infer(node, model.opset_imports)
            for value, shape in zip(node.outputs, shapes, strict=True):
                value.shape = shape
    graph.sort()
    tidy(model)
    return model


def _takes_half(node: ir.Node, index: int, opset: int) -> bool:
    schema = onnx.defs.get_schema(node.op_type, opset)
    return "tensor(float16)" in schema.inputs[min(index, len(schema.inputs) - 1)].types


def _is_large_constant(value: ir.Value) -> bool:
    """Masks and bounds, that is; a convolution's weights are never so large, and would be slow to read."""
    if value.const_value is None or any(use.node.op_type == "Conv" for use in value.uses()):
        return False
    sizes = np.abs(value.const_value.numpy())
    return bool((np.isfinite(sizes) & (sizes > _SAFE)).any())
