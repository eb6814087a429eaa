"""Gets a model ready for the rules: the opsets, and the types and shapes that ONNX can infer."""

import math

import onnx
import onnx_ir as ir

from .reading import stamp

_SHAPE_DATA = 128  # larger initializers cannot be shapes, axes or scales


def infer_shapes(model: ir.Model, proto: onnx.ModelProto | None = None) -> None:
    """Notes opsets, types and shapes on the model. `proto` is the same model, if at hand, and is used up."""
    stamp(model)
    proto = ir.to_proto(model) if proto is None else proto
    inputs = {value.name for value in proto.graph.input}
    for index in reversed(range(len(proto.graph.initializer))):  # weights would only be copied about
        tensor = proto.graph.initializer[index]
        if math.prod(tensor.dims) > _SHAPE_DATA:
            if tensor.name not in inputs:
                proto.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del proto.graph.initializer[index]
    declared = {entry.domain for entry in proto.opset_import}
    for domain in {node.domain for node in model.graph.all_nodes()} - declared:
        proto.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    try:
        proto = onnx.shape_inference.infer_shapes(proto)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return
    _merge(model.graph, proto.graph, {})


def _merge(graph: ir.Graph, proto: onnx.GraphProto, seen: dict[bytes, tuple]) -> None:
    found = {info.name: info.type for infos in (proto.input, proto.value_info, proto.output) for info in infos}
    bodies: dict[str, onnx.NodeProto] = {}
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        kind = found.get(value.name or "")
        if kind is not None:
            key = kind.SerializeToString()  # few types differ, and reading one is slow
            if key not in seen:
                seen[key] = (
                    ir.serde.deserialize_type_proto_for_type(kind),
                    ir.serde.deserialize_type_proto_for_shape(kind),
                )
            value.type, value.shape = seen[key][0] or value.type, seen[key][1]
    for node in graph:
        if node.op_type in ("If", "Loop", "Scan") and node.outputs:
            bodies = bodies or {other.output[0]: other for other in proto.node if other.output}
            twin = bodies.get(node.outputs[0].name or "", onnx.NodeProto())
            for given in twin.attribute:
                own = node.attributes.get(given.name)
                if own is not None and own.type == ir.AttributeType.GRAPH:
                    _merge(own.as_graph(), given.g, seen)
