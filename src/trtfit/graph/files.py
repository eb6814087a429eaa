"""Reads an ONNX file that may be anything but."""

import math
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ..core.errors import BadInput
from .validating import validate

MAX_BYTES = 2**31 - 1  # protobuf's own limit, with external weights counted in


def load(path: Path) -> ir.Model:
    """The model, with its nodes in order and external weights read in."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than 2 GB, the limit for a model.")
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise BadInput(
            f"{path} is not an ONNX model, is cut off, or nests sub-graphs over 30 deep. Copy or export it again."
        ) from None
    if not (proto.graph.output and proto.opset_import):
        raise BadInput(f"{path} holds no ONNX graph. Copy or export it again.")
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise BadInput(f"{path} keeps its weights in other files, which must lie in its own folder: {error}") from None
    _check_weights(proto.graph, path)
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
    validate(model)
    return model


def _check_weights(graph: onnx.GraphProto, path: Path) -> None:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes if attribute.HasField("t"))):
        if not _is_whole(tensor):
            raise BadInput(
                f"{path} is damaged: the data of the weight {tensor.name!r} does not fit its type and its shape "
                f"{list(tensor.dims)}. Copy or export the model again."
            )
    for attribute in attributes:
        if attribute.HasField("g"):
            _check_weights(attribute.g, path)


def _is_whole(tensor: onnx.TensorProto) -> bool:
    count = math.prod(tensor.dims)
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or min(tensor.dims, default=0) < 0:
        return False
    if tensor.data_type == onnx.TensorProto.STRING:
        return len(tensor.string_data) == count
    dtype = ir.DataType(tensor.data_type)
    if tensor.HasField("raw_data"):
        return len(tensor.raw_data) == -(-count * dtype.bitwidth // 8)
    stored = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type)))
    # Complex numbers take two entries each, and numbers narrower than a byte share one.
    return stored == count or ((dtype.bitwidth < 8 or "COMPLEX" in dtype.name) and count <= 4 * stored)
