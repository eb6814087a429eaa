"""Before 10, TensorRT has no INT64. Shapes and indices fit INT32, so its warning is mostly harmless; but the engine's
inputs and outputs become INT32, and a caller that sends 8-byte numbers gets nonsense."""

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant
from ..reading import is_constant
from ..rule import ANY, PORT, Fault, Kind, Rule
from ..writer import Writer

INT64, INT32 = ir.DataType.INT64, ir.DataType.INT32
_LIMITS = np.iinfo(np.int32)
_NOTE = "beyond INT32"
_ENDLESS = 2**62  # exporters write such numbers for "to the end"
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_BOUNDS = ("Slice", "Min", "Max", "Clip", "Less", "Greater", "Loop", "NonMaxSuppression")


def _too_large(node: ir.Node) -> list[int]:
    wide = [value for value in node.inputs if value is not None and value.dtype == INT64 and is_constant(value)]
    return [number for value in wide for number in _beyond_int32(value)]


def _beyond_int32(value: ir.Value) -> list[int]:
    if _NOTE not in value.meta:  # exporters share a few constants among thousands of nodes
        data = constant(value)
        value.meta[_NOTE] = [] if data is None else data[data != data.astype(np.int32)].tolist()
    return value.meta[_NOTE]


def _changes_a_number(node: ir.Node) -> bool:
    if node.op_type in _ARITHMETIC:  # a clamped "to the end" overflows there
        return bool(_too_large(node))
    return node.op_type not in _BOUNDS and any(abs(number) < _ENDLESS for number in _too_large(node))


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    for port in graph.inputs:
        if port.dtype == INT64:
            uses = port.uses()
            port.type = ir.TensorType(INT32)
            wide = write.cast(port, INT64)
            write.insert(graph, None, port.name or "input")
            for node, index in uses:
                node.replace_input_with(index, wide)
    for number, port in enumerate(list(graph.outputs)):
        if port.dtype == INT64:
            narrow = write.op("Cast", port, to=int(INT32))
            write.insert(graph, port.producer(), port.name or "output")
            graph.outputs[number] = narrow
            narrow.name, port.name = port.name, narrow.name
    for node in graph.all_nodes():
        if node.op_type == "Slice" and _too_large(node):
            for index, value in list(enumerate(node.inputs))[1:]:
                data = constant(value)
                if data is not None:
                    node.replace_input_with(index, write.constant(data.clip(_LIMITS.min, _LIMITS.max)))


# fmt: off
RULE = Rule(
    "int64",
    [
        Fault(ANY, "{op} has an INT64 constant that is clamped to INT32", _changes_a_number, Kind.WRONG, until=(10, 0),
              message="int64-clamped", types={INT64}),
        Fault(ANY, "an INT64 bound is clamped to INT32", _too_large, Kind.WARNING, until=(10, 0),
              message="int64-clamped", types={INT64}),
        Fault(PORT, "an INT64 input or output is bound as INT32: use 4-byte numbers", lambda port: port.dtype == INT64,
              Kind.WARNING, until=(10, 0), message="int64"),
    ],
    "declared as INT32, as the engine will have it",
    repair_graph=repair_graph,
)
# fmt: on
