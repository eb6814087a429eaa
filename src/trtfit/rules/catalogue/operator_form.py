"""Some operators are imported in part: for certain ranks, modes or attributes only."""

import re

import onnx_ir as ir

from ...graph.edit import operand
from .. import equivalents
from ..cannot import Cannot
from ..reading import attribute, dtype, dynamic, given, is_constant, needed_rank, needed_size, rank, source
from ..rule import Fault, Kind, Rule
from ..writer import Results, Writer
from .layer_norm import normalize

_RECURRENT = "RNN GRU LSTM"
_RANDOM = "RandomUniform RandomUniformLike RandomNormal RandomNormalLike"
_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def _rank_outside(node: ir.Node, *ranks: int) -> bool:
    return rank(operand(node, 0)) not in (*ranks, None)


def repair(node: ir.Node, write: Writer) -> Results:
    if node.op_type == "Where":
        sides = (write.cast(source(node, index), ir.DataType.FLOAT) for index in (1, 2))
        return write.cast(write.op("Where", source(node), *sides), dtype(node, 1))
    if node.op_type == "RoiAlign":
        return write.node("RoiAlign", node.inputs, {**node.attributes, "sampling_ratio": 0}, opset=node.version)
    if node.op_type == "InstanceNormalization":
        return _instance_normalization(node, write)
    return equivalents.write_out(node, write)


def _instance_normalization(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    axes = list(range(2, needed_rank(data)))
    if not axes:
        raise Cannot("it has no axis to normalise over")
    deviation = write.op("Sub", data, write.with_axes("ReduceMean", data, axes))
    result = normalize(write, deviation, axes, attribute(node, "epsilon", 1e-5))[0]
    by_channel = (1, needed_size(source(node, 1), 0)) + (1,) * len(axes)
    scale, bias = (write.to_shape(source(node, index), by_channel) for index in (1, 2))
    return write.op("Add", write.op("Mul", result, scale), bias)


def _mixes_halves(node: ir.Node) -> bool:
    """A layer's result counts as FLOAT until the engine is built, whatever it was made from."""
    sides = (source(node, 1), source(node, 2))
    return dtype(node, 1) == _HALVES[0] and any(side.producer() and not is_constant(side) for side in sides)


def _fancy_equation(node: ir.Node) -> bool:
    """An ellipsis, or a diagonal."""
    terms = re.split(",|->", attribute(node, "equation", "").replace(" ", ""))
    return any("." in term or len(set(term)) < len(term) for term in terms)


def _directions_differ(node: ir.Node) -> bool:
    names = list(attribute(node, "activations", ()))
    return attribute(node, "direction") == "bidirectional" and names[: len(names) // 2] != names[len(names) // 2 :]


# fmt: off
RULE = Rule(
    "operator-form",
    [
        Fault("Einsum", "Einsum has an ellipsis or a diagonal", _fancy_equation, since=(8, 2), until=(10, 13),
              message="einsum"),
        Fault("GridSample", "GridSample does not work on four axes", lambda node: _rank_outside(node, 4), since=(8, 5),
              rtx=False),
        Fault("Where", "Where chooses among computed FLOAT16 values", _mixes_halves, until=(8, 4)),
        Fault("Celu", "Celu does not work on FLOAT", lambda node: dtype(node) in _HALVES, since=(10, 0)),
        Fault("Range", "Range works on 16-bit floats", lambda node: dtype(node) in _HALVES),
        Fault("LpPool LpNormalization", "{op}'s p is neither 1 nor 2",
              lambda node: attribute(node, "p", 2) not in (1, 2), since=(8, 0)),
        Fault(_RANDOM, "{op} draws DOUBLE numbers", lambda node: node.outputs[0].dtype == ir.DataType.DOUBLE),
        Fault("Trilu", "Trilu does not work on two or three axes", lambda node: _rank_outside(node, 2, 3), since=(8, 5),
              until=(8, 6)),
        Fault("InstanceNormalization", "{op} does not work on three to five axes",
              lambda node: _rank_outside(node, 3, 4, 5)),
        Fault("InstanceNormalization", "{op} works on five axes", lambda node: rank(operand(node, 0)) == 5,
              since=(7, 2), until=(8, 0)),
        Fault("InstanceNormalization", "{op} works on a dynamic shape", lambda node: dynamic(operand(node, 0)),
              until=(7, 2)),
        Fault("InstanceNormalization", "{op} runs as a plugin that needs cuDNN, and kills the parser where that fails",
              kind=Kind.UNKNOWN, until=(10, 0)),
        Fault("BatchNormalization", "{op} is in training mode",
              lambda node: attribute(node, "training_mode", 0) or given(node, 1)),
        Fault("LSTM", "LSTM couples its input and forget gates", lambda node: attribute(node, "input_forget", 0)),
        Fault(_RECURRENT, "{op} has other activations in each direction", _directions_differ),
        Fault(_RECURRENT, "{op}'s layout is ignored", lambda node: attribute(node, "layout", 0), Kind.WRONG,
              until=(10, 13), rtx=True),
        Fault(_RECURRENT, "{op}'s layout may be ignored", lambda node: attribute(node, "layout", 0), Kind.UNKNOWN),
        Fault("RoiAlign", "RoiAlign has no sampling_ratio, which is then taken as 1",
              lambda node: "sampling_ratio" not in node.attributes, Kind.WRONG, since=(8, 5), until=(8, 6)),
    ],
    "written in another form, where ONNX defines one",
    repair,
)
# fmt: on
