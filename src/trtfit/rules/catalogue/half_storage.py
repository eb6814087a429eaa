"""A file can store FLOAT16 numbers in four bytes each, as ONNX's own helper and FP16 converters do. Before 8.4, the
parser reads those as two numbers, of which the second is 0."""

import onnx_ir as ir

from ..rule import ANY, Fault, Kind, Rule
from ..writer import Writer

_HALF = ir.DataType.FLOAT16


def _stored_wide(value: ir.Value | None) -> bool:
    tensor = ir.convenience.get_const_tensor(value) if value is not None and value.dtype == _HALF else None
    return isinstance(tensor, ir.serde.TensorProtoTensor) and len(tensor.raw.int32_data) > 1


def repair_graph(graph: ir.Graph, write: Writer) -> None:
    for value in graph.initializers.values():
        if value.const_value is not None and _stored_wide(value):
            value.const_value = ir.Tensor(value.const_value.numpy(), name=value.name)


# fmt: off
RULE = Rule(
    "half-storage",
    [
        Fault(ANY, "{op}'s FLOAT16 constant is stored as int32_data, and read as other numbers",
              lambda node: any(map(_stored_wide, node.inputs)), Kind.WRONG, until=(8, 4), types={_HALF}),
    ],
    "stored as raw bytes",
    repair_graph=repair_graph,
)
# fmt: on
