"""ONNX can leave an optional input out by giving it an empty name, which many importers count as given. Before 8.4, a
constant without elements also loses its type and its shape."""

from collections.abc import Sequence

import onnx_ir as ir

from ...graph.edit import operand, static_shape
from ..cannot import Cannot
from ..reading import REDUCTIONS, is_constant, needed_rank, source
from ..rule import ANY, Fault, Kind, Rule
from ..writer import Writer

# Their inputs after the first are read as lists, and never become tensors.
_WITH_SETTINGS = f"Expand Pad Reshape Resize Slice Split Squeeze Tile Unsqueeze Upsample {REDUCTIONS}".split()


def repair(node: ir.Node, write: Writer) -> ir.Value | Sequence[ir.Value]:
    if node.op_type == "Concat":
        return write.again(node, [value for value in node.inputs if not _no_elements(value)])
    if node.op_type in ("Expand", "Reshape"):
        axes = range(needed_rank(source(node)) if node.op_type == "Reshape" else 0)
        return write.with_axes("Squeeze", source(node), axes) if axes else source(node)
    if _computes_with_nothing(node):
        raise Cannot("it has no equivalent")
    return write.again(node, node.inputs)  # the writer drops empty inputs at the end


def _no_elements(value: ir.Value | None) -> bool:
    return value is not None and is_constant(value) and 0 in (static_shape(value) or ())


def _computes_with_nothing(node: ir.Node) -> bool:
    data = node.inputs[:1] if node.op_type in _WITH_SETTINGS else node.inputs
    return node.op_type not in ("Concat", "ConstantOfShape") and any(map(_no_elements, data))


def _ends_empty(node: ir.Node) -> bool:
    return node.inputs[-1] is None


def _no_pad_value(node: ir.Node) -> bool:
    return len(node.inputs) == 3 and _ends_empty(node)


_LAST = "{op} has an empty last input, which is taken as given"

# fmt: off
RULE = Rule(
    "empty-input",
    [
        Fault("Pad", _LAST, _no_pad_value, until=(8, 2)),
        Fault("Pad", "Pad has an empty last input, which the parser takes a null reference to", _no_pad_value,
              Kind.UNKNOWN, until=(8, 5)),
        Fault("Slice", _LAST, _ends_empty, until=(10, 0)),
        Fault("ConvTranspose", _LAST, _ends_empty, until=(10, 3)),
        Fault("Conv Gemm", _LAST, _ends_empty),
        Fault("Split Squeeze", _LAST, _ends_empty, since=(8, 0)),
        Fault("Concat", "Concat joins a constant without elements", lambda node: any(map(_no_elements, node.inputs)),
              until=(8, 4)),
        Fault("Expand", "Expand's shape has no elements", lambda node: _no_elements(operand(node, 1)), until=(8, 4)),
        Fault("Reshape", "Reshape makes a scalar, so its shape has no elements",
              lambda node: _no_elements(operand(node, 1)), until=(8, 0)),
        Fault(ANY, "{op} computes with a constant without elements", _computes_with_nothing, until=(8, 4)),
    ],
    "written without that input",
    repair,
)
# fmt: on
