"""TensorRT 7 refuses DOUBLE, and later versions compute it in FP32."""

import onnx_ir as ir

from ...graph.retyping import retype
from ..rule import ANY, PORT, Fault, Kind, Rule
from ..writer import Writer

DOUBLE = ir.DataType.DOUBLE


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    write.exact = False
    retype(graph, DOUBLE, ir.DataType.FLOAT)


RULE = Rule(
    "double",
    [
        Fault(PORT, "an input or output is DOUBLE", until=(8, 0), message="double", types={DOUBLE}),
        Fault(ANY, "the graph computes in DOUBLE", until=(8, 0), message="double", types={DOUBLE}),
        Fault(PORT, "a DOUBLE input or output is bound as FLOAT", kind=Kind.WARNING, since=(8, 0), types={DOUBLE}),
        Fault(ANY, "DOUBLE is narrowed to FP32", kind=Kind.WARNING, since=(8, 0), types={DOUBLE}),
    ],
    "DOUBLE tensors made FLOAT",
    repair_graph=repair_graph,
)
