"""Reads an ordinary convolution."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant, operand, standard, stays_fp32


class Convolution(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    strides: tuple[int, ...]
    pads: tuple[int, ...]


def plain(node: ir.Node) -> Convolution | None:
    """None unless it has two dimensions, fixed weights in FP32, one group, no dilation and stated pads."""
    if node.op_type != "Conv" or not standard(node) or stays_fp32(node):
        return None
    weights, setting = constant(operand(node, 1)), node.attributes
    if weights is None or weights.ndim != 4 or weights.dtype != np.float32:
        return None
    bias = np.zeros(len(weights), np.float32) if operand(node, 2) is None else constant(node.inputs[2])
    usual = setting.get_int("group", 1) == 1 and set(setting.get_ints("dilations", [1])) == {1}
    if bias is None or not usual or setting.get_string("auto_pad", "NOTSET") != "NOTSET":
        return None
    return Convolution(
        weights, bias, tuple(setting.get_ints("strides", (1, 1))), tuple(setting.get_ints("pads", [0] * 4))
    )


def attributes(of: Convolution) -> dict[str, list[int]]:
    return {"kernel_shape": list(of.weights.shape[2:]), "strides": list(of.strides), "pads": list(of.pads)}
