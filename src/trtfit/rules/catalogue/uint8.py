"""TensorRT has no UINT8 before 8.5, and from then on only for inputs and outputs, next to a Cast. TensorFlow's
exports take their picture as UINT8. After the repair, feed the same numbers as FLOAT."""

import onnx_ir as ir

from ...graph.edit import tensors
from ...graph.retyping import retype
from ..cannot import Cannot
from ..reading import FLOATS, attribute, computed, dtype, source
from ..rule import ANY, ONLY_RTX, PORT, Fault, Kind, Rule
from ..writer import Writer

UINT8 = ir.DataType.UINT8
_SHUFFLES = "Identity Transpose Reshape Flatten Squeeze Unsqueeze"
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")  # quantization-form speaks for these
# These give the same numbers in FLOAT.
_UNCHANGED = (
    f"{_SHUFFLES} Shape Size Slice Split Concat Gather GatherElements GatherND ScatterND ScatterElements Expand Tile "
    "Pad Where Equal Less Greater LessOrEqual GreaterOrEqual Min Max Clip MaxPool ReduceMin ReduceMax ArgMin ArgMax "
    "TopK Abs Sign Mod Constant ConstantOfShape DepthToSpace SpaceToDepth NonZero Loop If Trilu"
).split()
_WRAPS = ("Add", "Sub", "Mul", "Cast")


def _beyond_a_cast(node: ir.Node) -> bool:
    if node.op_type == "Cast":
        return not {dtype(node), attribute(node, "to")} <= {UINT8, *FLOATS}
    if node.op_type == "Equal":  # it takes two UINT8 tensors, but a constant is widened to INT32
        return not (computed(node, 0) and computed(node, 1))
    return node.op_type not in (*_SHUFFLES.split(), *_QUANTIZERS, "Shape", "Constant", "Loop", "If")


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    nodes = [node for node in graph.all_nodes() if any(value.dtype == UINT8 for value in tensors(node))]
    for node in nodes:
        if node.op_type not in (*_UNCHANGED, *_WRAPS, "Div", "Resize", "Upsample"):
            raise Cannot(f"{node.op_type} on UINT8 has no equivalent in FLOAT")
    rounded = [node for node in nodes if node.outputs[0].dtype == UINT8 and node.op_type not in _UNCHANGED]
    retype(graph, UINT8, ir.DataType.FLOAT)
    for node in nodes:
        if node.op_type == "Mod":
            node.attributes["fmod"] = ir.AttrInt64("fmod", 1)
    for node in rounded:
        if attribute(node, "mode", "nearest") != "nearest":
            write.exact = False  # runtimes interpolate bytes in fixed point
        elif node.op_type in ("Resize", "Upsample"):
            continue
        write.replace(node, _as_byte(node, write))


def _as_byte(node: ir.Node, write: Writer) -> ir.Value:
    if node.op_type == "Cast":
        result = write.truncate(write.cast(source(node), ir.DataType.FLOAT))
    else:
        result = write.again(node, node.inputs)[0]
    if node.op_type not in _WRAPS:
        return write.op("Floor", result)
    return write.op("Sub", result, write.op("Mul", write.op("Floor", write.op("Mul", result, 1 / 256)), 256))


# fmt: off
RULE = Rule(
    "uint8",
    [
        Fault(PORT, "an input or output is UINT8", lambda port: port.dtype == UINT8, until=(8, 5), message="uint8"),
        Fault("Cast", "a Cast leads to UINT8", lambda node: attribute(node, "to") == UINT8, until=(8, 5),
              message="cast"),
        Fault(ANY, "UINT8 data reaches {op}", _beyond_a_cast, message="uint8-operand", types={UINT8}),
        Fault(_SHUFFLES.removeprefix("Identity "), "UINT8 data is rearranged by {op}", since=ONLY_RTX, rtx=True,
              types={UINT8}),
        Fault(_SHUFFLES, "UINT8 data is rearranged by {op}: that parses, but a Transpose did not build on 8.5.2",
              lambda node: dtype(node) == UINT8, Kind.UNKNOWN, since=(8, 5)),
    ],
    "UINT8 tensors made FLOAT, with the same numbers",
    repair_graph=repair_graph,
)
# fmt: on
