"""An operator without an importer is looked up among the plugins, so TensorRT's message speaks of a plugin. `convert`
writes it in other operators where ONNX defines it so, and for a dozen more."""

import onnx_ir as ir

from ...core.facts.operators import OPERATOR_SINCE, is_plugin
from .. import equivalents
from ..respelling import obstacle
from ..rule import ANY, ONLY_RTX, Fault, Kind, Rule, missing

# These have rules of their own.
_ELSEWHERE = (
    *("Gelu", "HardSwish", "Mish", "Swish", "LayerNormalization", "Mod", "NonMaxSuppression"),
    *("GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"),
)
_LATE = [op for op, version in OPERATOR_SINCE.items() if version > (7, 1) and op not in _ELSEWHERE]


def _unknown(node: ir.Node) -> bool:
    op = node.op_type
    return not (op in OPERATOR_SINCE or is_plugin(op) or op.startswith("TRT_"))


RULE = Rule(
    "missing-operator",
    [
        *missing(" ".join(_LATE)),
        Fault("DeformConv", "no importer for {op}", since=ONLY_RTX, message="missing", rtx=True),
        Fault("NonZero", "NonZero needs a plugin that TensorRT-RTX lacks", since=ONLY_RTX, rtx=True),
        Fault(
            "RoiAlign",
            "RoiAlign needs a plugin, which fails to load without a GPU",
            kind=Kind.UNKNOWN,
            since=ONLY_RTX,
            rtx=True,
        ),
        Fault(ANY, "no importer and no stock plugin for {op}", _unknown, message="missing"),
    ],
    "written in other operators",
    equivalents.write_out,
    respells=lambda node, version: obstacle(node, version) and equivalents.exists(node),
)
