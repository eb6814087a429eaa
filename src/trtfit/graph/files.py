"""Reads an ONNX file that may be anything but."""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ..board.errors import BadInput

MAX_BYTES = 2**31 - 1  # protobuf's own limit, with external weights counted in


def load(path: Path) -> ir.Model:
    """The model, with its nodes in order and external weights read in."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than 2 GB, the limit for a model.")
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise BadInput(f"{path} is not an ONNX model, or is cut off. Copy or export it again.") from None
    if not (proto.graph.output and proto.opset_import):
        raise BadInput(f"{path} holds no ONNX graph. Copy or export it again.")
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise BadInput(f"{path} keeps its weights in other files, which must lie in its own folder: {error}") from None
    try:
        model = ir.from_proto(proto)
        model.graph.sort()  # graph editors often leave nodes out of order
    except (ValueError, ir.serde.SerdeError) as error:
        raise BadInput(f"{path} is not a valid ONNX graph ({error.__cause__ or error}). Export it again.") from None
    if "ai.onnx" in model.opset_imports:
        model.opset_imports[""] = model.opset_imports.pop("ai.onnx")
    # Old exporters also list every weight as an input.
    weights = [value for value in model.graph.inputs if value.is_initializer()]
    for value in weights:
        model.graph.inputs.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return model
