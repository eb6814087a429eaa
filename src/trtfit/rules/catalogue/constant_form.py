"""TensorRT 7 reads a Constant only from its `value` attribute, and takes no constant as an output. Folding cures
both."""

from ..reading import is_constant
from ..rule import PORT, Fault, Rule

# fmt: off
RULE = Rule(
    "constant-form",
    [
        Fault("Constant", "Constant is sparse", lambda node: "sparse_value" in node.attributes),
        Fault("Constant", "Constant has the form of opset 12", lambda node: "value" not in node.attributes,
              until=(8, 0), message="constant"),
        Fault(PORT, "an output is a constant", is_constant, until=(8, 0)),
    ],
)
# fmt: on
