"""Refuses graphs that are not valid ONNX, as graph editors and simplifiers sometimes leave them."""

from functools import cache

import onnx
import onnx_ir as ir

from ..core.errors import BadInput
from .edit import standard, subgraphs
from .nodes import schema

_WAY_OUT = "Export the model again, and leave out any tool that simplified or edited it."


def validate(model: ir.Model) -> None:
    """So that later steps can count on the inputs and attributes that each operator must have."""
    opset = model.opset_imports.get("", 1)
    for node in model.graph.all_nodes():
        problem = _malformed(node, opset)
        if problem:
            name = node.name or next((value.name for value in node.outputs), "")
            raise BadInput(f"the {node.op_type} node '{name}' is not valid ONNX: {problem}. {_WAY_OUT}")
    for graph in (model.graph, *model.graph.subgraphs()):
        for value in filter(_dangling, graph.outputs):
            whose = "the graph" if graph is model.graph else "the body of a Loop or If"
            raise BadInput(f"nothing in {whose} makes its output '{value.name}'. {_WAY_OUT}")


def _dangling(value: ir.Value) -> bool:
    return value.producer() is None and value.const_value is None and not value.is_graph_input()


def _malformed(node: ir.Node, opset: int) -> str | None:
    for value in node.inputs:
        if value is not None and _dangling(value):
            return f"nothing in the graph makes its input '{value.name}'"
    definition = schema(node.op_type, opset) if standard(node) else None
    if definition is None:
        return None
    needed = 1 if node.op_type == "Resize" else definition.min_input  # exporters leave its others out
    if not node.outputs or len(node.inputs) < needed or _leaves_one_empty(node, definition):
        return "it lacks an input or an output"
    for name, (required, kind) in _attributes(node.op_type, opset).items():
        given = node.attributes.get(name)
        if required if given is None else given.type.name != kind:
            return f"its attribute '{name}' is missing or has the wrong type"
    if node.op_type == "Constant" and len(node.attributes) != 1:
        return "it does not hold one value"
    if node.op_type == "Loop":
        body, carried = node.attributes["body"].as_graph(), max(len(node.inputs), 2) - 2
        if len(body.inputs) != carried + 2 or len(body.outputs) != len(node.outputs) + 1 or len(node.outputs) < carried:
            return "its body has another number of inputs or outputs"
    if node.op_type == "If" and any(len(branch.outputs) != len(node.outputs) for branch in subgraphs(node)):
        return "a branch has another number of outputs"
    return None


def _leaves_one_empty(node: ir.Node, definition: onnx.defs.OpSchema) -> bool:
    """Only an optional input may be."""
    formals, optional = definition.inputs, definition.FormalParameterOption.Optional
    empty = [
        index for index, value in enumerate(node.inputs) if value is None and (node.op_type != "Resize" or not index)
    ]
    return bool(formals) and any(formals[min(index, len(formals) - 1)].option != optional for index in empty)


@cache
def _attributes(op: str, version: int) -> dict[str, tuple[bool, str]]:
    definition = schema(op, version)
    formals = definition.attributes if definition else {}
    return {name: (formal.required, str(formal.type).rpartition(".")[2]) for name, formal in formals.items()}
