"""ONNX's NonMaxSuppression is absent from TensorRT 7. From 8.0 to 8.4 it runs as a plugin that pads its result with
repeats and caps all classes together. `convert` gives the detectors that it knows another form of NMS."""

import onnx_ir as ir

from ...graph.edit import operand
from ..reading import rank, size
from ..rule import ONLY_RTX, Fault, Kind, Rule, missing

_OP = "NonMaxSuppression"
_CANDIDATES = 5000


def _many_candidates(node: ir.Node) -> bool:
    return (size(operand(node, 1), 1) or 0) * (size(operand(node, 1), 2) or 0) > _CANDIDATES


# fmt: off
RULE = Rule(
    "nms-form",
    [
        *missing(_OP),
        Fault(_OP, "NonMaxSuppression's boxes or scores do not have three axes",
              lambda node: not {rank(operand(node, 0)), rank(operand(node, 1))} <= {3, None}, message="nms-rank"),
        Fault(_OP, "NonMaxSuppression parses, but does not build", since=ONLY_RTX, rtx=True),
        Fault(_OP, "NonMaxSuppression's result is padded with repeats, and its cap holds for all classes together",
              kind=Kind.WRONG, since=(8, 0), until=(8, 5)),
        Fault(_OP, f"NonMaxSuppression considers only the best {_CANDIDATES} candidates (2000 on a Nano or TX2)",
              _many_candidates, Kind.WARNING, since=(8, 5)),
    ],
)
# fmt: on
