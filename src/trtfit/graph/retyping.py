"""Gives every tensor of one type another."""

import onnx_ir as ir

from .edit import tensors


def values_of(graph: ir.Graph, dtype: ir.DataType) -> list[ir.Value]:
    values = [*graph.inputs, *graph.outputs, *(value for node in graph.all_nodes() for value in tensors(node))]
    values += [value for body in graph.subgraphs() for value in body.inputs]
    return [value for value in dict.fromkeys(values) if value.dtype == dtype]


def retype(graph: ir.Graph, old: ir.DataType, new: ir.DataType) -> None:
    for value in values_of(graph, old):
        value.type = ir.TensorType(new)  # a new object, as other models share the old one
        if value.const_value is not None:
            value.const_value = ir.tensor(value.const_value.numpy().astype(new.numpy()), name=value.name)
    for node in graph.all_nodes():
        for name, given in list(node.attributes.items()):
            if name in ("to", "dtype") and given.value == old:
                node.attributes[name] = ir.AttrInt64(name, int(new))
            elif given.type == ir.AttributeType.TENSOR and given.value.dtype == old:
                node.attributes[name] = ir.AttrTensor(name, ir.tensor(given.value.numpy().astype(new.numpy())))
