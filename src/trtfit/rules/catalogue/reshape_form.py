"""Reshape's `allowzero` is ignored by TensorRT 7 and demanded by 8.0 to 8.4. A -1 can defeat 8.0 when sizes upstream
are open."""

import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand, static_shape
from ..cannot import Cannot
from ..reading import attribute, computed, opset, setting, source
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    shape, literal = static_shape(node.outputs[0]), _literal_zero(node)
    if literal and write.opset < 14:
        raise Cannot("it may make an empty tensor, which needs opset 14")
    sizes = source(node, 1) if shape is None or 0 in shape else integers(*shape)
    return write.node("Reshape", [source(node), sizes], {"allowzero": int(literal)} if write.opset >= 14 else {})[0]


def _literal_zero(node: ir.Node) -> bool:
    return bool(attribute(node, "allowzero", 0)) and (computed(node, 1) or 0 in (setting(node, "shape", 1) or ()))


def _needs_writing_out(node: ir.Node, version: int) -> bool:
    if node.op_type != "Reshape" or operand(node, 1) is None:
        return False
    shape = static_shape(node.outputs[0])
    implied = shape is not None and 0 not in shape and list(shape) != setting(node, "shape", 1)
    return implied or (version >= 14) != ("allowzero" in node.attributes)


# fmt: off
RULE = Rule(
    "reshape-form",
    [
        Fault("Reshape", "Reshape of opset 14 has no allowzero attribute",
              lambda node: opset(node) >= 14 and "allowzero" not in node.attributes, since=(8, 0), until=(8, 5),
              message="allowzero"),
        Fault("Reshape", "Reshape's allowzero is ignored", lambda node: _literal_zero(node) and not computed(node, 1),
              Kind.WRONG, until=(8, 0)),
    ],
    "every size written out",
    repair,
    respells=_needs_writing_out,
)
# fmt: on
