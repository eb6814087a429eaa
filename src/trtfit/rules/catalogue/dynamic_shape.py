"""An input of dynamic shape needs an optimization profile. `convert` fixes the sizes."""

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
    ],
)
# fmt: on
