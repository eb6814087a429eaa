"""Convolutions and normalisations keep their weights inside the layer, so older versions need them constant."""

import numpy as np
import onnx_ir as ir

from ...graph.edit import operand
from ..cannot import Cannot
from ..reading import attribute, computed, is_constant, made_by, needed_rank, needed_size, rank, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)

    def by_channel(value: ir.Value) -> ir.Value:
        return write.to_shape(value, (needed_size(value, 0),) + (1,) * (needed_rank(data) - 2))

    if node.op_type.startswith("Conv"):
        if not computed(node, 2):
            raise Cannot("its kernel depends on the data")
        result = write.again(node, node.inputs[:2])[0]
    elif node.op_type == "InstanceNormalization":
        ones = write.like(data, np.ones(needed_size(data, 1)))
        result = write.op("Mul", write.again(node, [data, ones, 0 * ones])[0], by_channel(source(node, 1)))
    elif attribute(node, "training_mode", 0):
        raise Cannot("it is in training mode")
    else:
        spread = write.op("Sqrt", write.op("Add", source(node, 4), attribute(node, "epsilon", 1e-5)))
        centred = write.op("Sub", data, by_channel(source(node, 3)))
        result = write.op("Mul", centred, by_channel(write.op("Div", source(node, 1), spread)))
    return write.op("Add", result, by_channel(source(node, 2)))


def _plain_kernel(node: ir.Node) -> bool:
    return computed(node, 1) and not made_by(operand(node, 1), "DequantizeLinear")


_KERNEL, _BIAS = "{op}'s kernel is computed, not constant", "{op}'s bias is computed, not constant"

# fmt: off
RULE = Rule(
    "computed-weights",
    [
        Fault("Conv", _KERNEL, lambda node: computed(node, 1), until=(8, 0)),
        Fault("ConvTranspose", _KERNEL, lambda node: computed(node, 1), until=(8, 2)),
        Fault("Conv", "Conv has one spatial axis and a computed kernel",
              lambda node: computed(node, 1) and rank(operand(node, 0)) == 3, since=(8, 0), until=(8, 6)),
        Fault("Conv", _BIAS, lambda node: computed(node, 2), until=(8, 4), message="bias"),
        Fault("ConvTranspose", _BIAS, lambda node: computed(node, 2), until=(8, 5)),
        Fault("Conv", "Conv's data is a constant", lambda node: is_constant(source(node)), until=(8, 0)),
        Fault("BatchNormalization", "{op}'s weights are computed, not constant",
              lambda node: computed(node, 1, 2, 3, 4), until=(8, 0)),
        Fault("InstanceNormalization", "{op}'s weights are computed, not constant", lambda node: computed(node, 1, 2),
              until=(8, 6)),
        Fault("Conv ConvTranspose", "{op}'s kernel is computed, which this TensorRT documents only for INT8",
              _plain_kernel, Kind.UNKNOWN, since=(8, 0), until=(8, 5)),
    ],
    "the weights applied by Mul and Add",
    repair,
)
# fmt: on
