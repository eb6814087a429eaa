"""Keeps Clip nodes away from quantisers.

TensorRT 8.5 moves a QuantizeLinear in front of a Clip, and then clips the whole numbers: after a convolution in
floating point, a ReLU6 comes out with 6 of its 127 steps.
"""

import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import constant, operand
from .ranges import STEPS

# TensorRT may carry a quantiser back through these as well.
_PASSED = {"Clip", "Concat", "Flatten", "Identity", "LeakyRelu", "MaxPool", "Pad", "Relu", "Reshape", "Resize"}
_PASSED |= {"Slice", "Split", "Transpose"}


def without_clip(build: Builder, value: ir.Value, scale: float) -> ir.Value:
    """What to quantise for `value`. A Relu serves for a ReLU6 where the quantiser saturates first."""
    node = value.producer()
    if node is None or node.op_type != "Clip" or (source := node.inputs[0]) is None:
        return value
    low, high = (constant(operand(node, index)) for index in (1, 2))
    if low is None or low != 0 or (high is not None and scale * (STEPS - 0.5) > high):
        return value
    return build.op("Relu", source)


def spell_out_clips(build: Builder, graph: ir.Graph) -> None:
    """Writes each Clip that a quantiser could still reach as Max and Min."""
    reached = {node.inputs[0] for node in graph if node.op_type == "QuantizeLinear"}
    for node in reversed(list(graph)):
        if node.op_type in _PASSED and reached.intersection(node.outputs):
            reached.update(node.inputs)
            if node.op_type == "Clip" and (result := node.inputs[0]) is not None:
                for op_type, bound in zip(("Max", "Min"), node.inputs[1:], strict=False):
                    result = result if bound is None else build.op(op_type, result, bound)
                node.outputs[0].replace_all_uses_with(result)
