"""TensorRT 7 refuses DOUBLE, and later versions compute it in FP32."""

import onnx_ir as ir

from ..reading import tensors
from ..retyping import retype
from ..rule import ANY, PORT, Fault, Kind, Rule
from ..writer import Writer

DOUBLE = ir.DataType.DOUBLE


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    write.exact = False
    retype(graph, DOUBLE, ir.DataType.FLOAT)


def _touches(node: ir.Node) -> bool:
    return any(value.dtype == DOUBLE for value in tensors(node))


# fmt: off
RULE = Rule(
    "double",
    [
        Fault(PORT, "an input or output is DOUBLE", lambda port: port.dtype == DOUBLE, until=(8, 0), message="double"),
        Fault(ANY, "the graph computes in DOUBLE", _touches, until=(8, 0), message="double"),
        Fault(PORT, "a DOUBLE input or output is bound as FLOAT", lambda port: port.dtype == DOUBLE, Kind.WARNING,
              since=(8, 0)),
        Fault(ANY, "DOUBLE is narrowed to FP32", _touches, Kind.WARNING, since=(8, 0)),
    ],
    "DOUBLE tensors made FLOAT",
    repair_graph=repair_graph,
)
# fmt: on
