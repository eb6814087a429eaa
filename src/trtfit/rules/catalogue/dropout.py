"""Dropout does nothing at inference, but its mask output and its training mode stop the parser."""

import numpy as np
import onnx_ir as ir

from ..cannot import Cannot
from ..reading import computed, given, needed_shape, opset, setting, source, table_size, used
from ..rule import Fault, Rule
from ..writer import Writer


def _trains(node: ir.Node) -> bool:
    return computed(node, 2) or any(setting(node, "training_mode", 2) or ())


def repair(node: ir.Node, write: Writer) -> list[ir.Value | None]:
    data = source(node)
    if _trains(node) and setting(node, "ratio", 1) != [0]:
        raise Cannot("it drops values at random; export the model in inference mode")
    if not used(node, 1):
        return [data]
    shape = needed_shape(data)
    return [data, write.constant(write.like(node.outputs[1], np.ones(table_size(*shape), bool).reshape(shape)))]


# fmt: off
RULE = Rule(
    "dropout",
    [
        Fault("Dropout", "Dropout is in training mode, or may be", _trains),
        Fault("Dropout", "Dropout has a mask output", lambda node: given(node, 1) and opset(node) >= 10, until=(8, 0)),
    ],
    "removed",
    repair,
    respells=lambda node, version: node.op_type == "Dropout",
)
# fmt: on
