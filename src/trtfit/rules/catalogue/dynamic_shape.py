"""An input of dynamic shape needs an optimization profile, and a shape that depends on the data needs 8.5 and an
output allocator. `convert` fixes the sizes."""

import onnx_ir as ir

from ..reading import dynamic
from ..rule import PORT, Fault, Kind, Rule


def _open_input(port: ir.Value) -> bool:
    return port.is_graph_input() and dynamic(port)


# fmt: off
RULE = Rule(
    "dynamic-shape",
    [
        Fault(PORT, "an input has a dynamic shape, so a build needs an optimization profile", _open_input, Kind.WARNING,
              message="no-profile"),
        Fault(PORT, "an input has no shape at all", lambda port: port.is_graph_input() and port.shape is None
              and isinstance(port.type, ir.TensorType), Kind.UNKNOWN),
        Fault("NonZero", "the size of NonZero's result depends on the data", kind=Kind.WARNING, since=(8, 5)),
    ],
)
# fmt: on
