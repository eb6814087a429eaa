"""Writes ONNX files one weight at a time, so that a large model is never in memory twice."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir

_LARGE = 4096  # bytes; smaller tensors may be shapes, which parsers want at hand
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers in onnx.proto


def save(model: ir.Model, path: Path, sharers: Sequence[ir.Model] = ()) -> None:
    """Writes an ordinary, self-contained file. From then on `model` and `sharers` read those weights from it."""
    graph = model.graph
    large = {value: value.const_value for value in graph.initializers.values() if _is_large(value.const_value)}
    for value in large:
        del graph.initializers[value.name or ""]
    proto = ir.to_proto(model)
    for value in large:
        graph.register_initializer(value)
    body = proto.graph.SerializeToString()
    proto.ClearField("graph")
    weights = [(value, tensor, _weight_header(value, tensor)) for value, tensor in large.items() if tensor is not None]
    size = len(body) + sum(len(header) + tensor.nbytes for _, tensor, header in weights)
    stored: dict[int, ir.TensorProtocol] = {}
    with path.open("wb") as file:
        file.write(proto.SerializeToString() + _field(_GRAPH, size) + body)
        for _, tensor, header in weights:
            file.write(header)
            offset = file.tell()
            file.write(tensor.tobytes())
            if isinstance(tensor, ir.ExternalTensor):
                tensor.release()
            stored[id(tensor)] = ir.ExternalTensor(
                path.name,
                offset,
                tensor.nbytes,
                tensor.dtype,
                shape=ir.Shape(tensor.shape.numpy()),
                name="",
                base_dir=path.parent,
            )
    for value in (value for each in (model, *sharers) for value in each.graph.initializers.values()):
        value.const_value = stored.get(id(value.const_value), value.const_value)


def save_beside(model: ir.Model, path: Path) -> None:
    """Writes a model that was among the `sharers` of one saved in the same folder, and points into that file."""
    for value in model.graph.initializers.values():
        tensor = value.const_value
        if isinstance(tensor, ir.ExternalTensor) and Path(tensor.base_dir) != path.parent:  # a weight of its own
            value.const_value = ir.Tensor(tensor.numpy().copy())
    path.write_bytes(ir.to_proto(model).SerializeToString())


def ir_version(opset: int) -> int:
    """The oldest that holds the opset, since old parsers warn of newer ones."""
    return max(6, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], ignore_unknown=True))


def weight_bytes(model: ir.Model) -> int:
    return sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value is not None)


def _is_large(tensor: ir.TensorProtocol | None) -> bool:
    return tensor is not None and tensor.dtype != ir.DataType.STRING and tensor.nbytes > _LARGE


def _weight_header(value: ir.Value, tensor: ir.TensorProtocol) -> bytes:
    """An initializer's bytes, up to its data."""
    fields = onnx.TensorProto(name=value.name, data_type=int(tensor.dtype), dims=tensor.shape.numpy())
    start = fields.SerializeToString() + _field(_RAW_DATA, tensor.nbytes)
    return _field(_INITIALIZER, len(start) + tensor.nbytes) + start


def _field(number: int, length: int) -> bytes:
    """Protobuf's tag and length for a field of bytes."""
    encoded = [number << 3 | 2]
    while length > 127:
        encoded.append(length & 127 | 128)
        length >>= 7
    return bytes([*encoded, length])
