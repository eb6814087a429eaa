"""Some operators are imported in part: for certain ranks, modes or attributes only."""

import re

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import attribute, given, rank
from ..rule import Fault, Kind, Rule

_RECURRENT = "RNN GRU LSTM"


def _rank_outside(node: ir.Node, *ranks: int) -> bool:
    return rank(operand(node, 0)) not in (*ranks, None)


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
        Fault("GridSample", "GridSample does not work on four axes", lambda node: _rank_outside(node, 4), since=(8, 5)),
        Fault("Trilu", "Trilu does not work on two or three axes", lambda node: _rank_outside(node, 2, 3), since=(8, 5),
              until=(8, 6)),
        Fault("InstanceNormalization", "{op} does not work on three to five axes",
              lambda node: _rank_outside(node, 3, 4, 5)),
        Fault("BatchNormalization", "{op} is in training mode",
              lambda node: attribute(node, "training_mode", 0) or given(node, 1)),
        Fault("LSTM", "LSTM couples its input and forget gates", lambda node: attribute(node, "input_forget", 0)),
        Fault(_RECURRENT, "{op} has other activations in each direction", _directions_differ),
        Fault(_RECURRENT, "{op}'s layout is ignored", lambda node: attribute(node, "layout", 0), Kind.WRONG),
        Fault("RoiAlign", "RoiAlign has no sampling_ratio, which is then taken as 1",
              lambda node: "sampling_ratio" not in node.attributes, Kind.WRONG, since=(8, 5), until=(8, 6)),
    ],
)
# fmt: on
