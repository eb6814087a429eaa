"""The second network's last dense layers, as convolutions.

TensorRT 8.5 fuses a matrix product with the FP32 steps behind it, into one part that mixes precisions and loads
cuBLASLt. A convolution stays a layer of its own.
"""

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import constant, operand, reads, static_shape, tidy, upstream

_DENSE = ("Gemm", "MatMul")


def end_in_convolutions(network: ir.Model) -> None:
    graph = network.graph
    build = Builder(graph, "dense/")
    early = upstream(value for node in graph if node.op_type in (*_DENSE, "Conv") for value in reads(node))
    for node in [node for node in graph if node.op_type in _DENSE and node not in early]:
        rows, result = static_shape(node.inputs[0]) or (), node.outputs[0]
        if len(rows) == 2 and (weights := _weights(node)):
            columns = build.reshape(node.inputs[0], *rows, 1, 1)  # type: ignore[arg-type]
            same = build.reshape(build.op("Conv", columns, *weights, kernel_shape=[1, 1]), rows[0], len(weights[0]))
            same.type, same.shape = result.type, result.shape
            result.replace_all_uses_with(same, replace_graph_outputs=True)
    graph.sort()
    tidy(network)


def _weights(node: ir.Node) -> list[np.ndarray]:
    """The convolution's kernel and any bias; none if the node is no plain dense layer."""
    matrix, bias, setting = constant(operand(node, 1)), constant(operand(node, 2)), node.attributes
    plain = (setting.get_float("alpha", 1), setting.get_float("beta", 1), setting.get_int("transA", 0)) == (1, 1, 0)
    if not plain or matrix is None or matrix.ndim != 2:
        return []
    kernel = (matrix if setting.get_int("transB", 0) else matrix.T)[:, :, None, None]
    if operand(node, 2) is None:
        return [kernel]
    return [kernel, bias] if bias is not None and bias.shape == kernel.shape[:1] else []
