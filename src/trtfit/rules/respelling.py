"""Moves a node to another opset where it means the same there. Rules rewrite the nodes that do not."""

import onnx
import onnx_ir as ir

from ..graph import nodes
from ..graph.edit import static_shape, subgraphs
from ..graph.nodes import schema
from .cannot import Cannot
from .reading import differs, opset

# Attributes that say nothing about a result in FLOAT, FLOAT16 or integers at inference.
_IDLE = {"saturate", "round_mode", "consumed_inputs", "is_test", "stash_type"}
# Operators whose meaning changed at these opsets, under the same attributes and inputs.
_CHANGED_AT = {"RoiAlign": 16, "GridSample": 20, "GroupNormalization": 21, "DFT": 20, "Scan": 9, "Resize": 11}
_RECENT = 22  # definitions from this opset on are also compared by the shapes that they give


def takes(node: ir.Node, version: int) -> bool:
    """Whether that opset's operator takes the types of the node's inputs."""
    definition = schema(node.op_type, version)
    if definition is None or not definition.inputs:
        return definition is not None
    bound: dict[str, ir.DataType] = {}
    for index, value in enumerate(node.inputs):
        formal = definition.inputs[min(index, len(definition.inputs) - 1)]
        if value is not None and isinstance(value.type, ir.TensorType):
            if f"tensor({value.type.dtype.name.lower()})" not in formal.types:
                return False
            if formal.is_homogeneous and bound.setdefault(formal.type_str, value.type.dtype) != value.type.dtype:
                return False
    return True


def obstacle(node: ir.Node, version: int) -> str | None:
    """Why the node, as it stands, would be invalid or mean something else in that opset."""
    own, other = schema(node.op_type, opset(node)), schema(node.op_type, version)
    if own is None or not differs(node, version):
        return None  # with no schema it is a plugin, named without a domain
    what = f"{node.op_type} of opset {version}"
    if other is None or other.deprecated:
        return f"opset {version} has no {node.op_type}"
    change = _CHANGED_AT.get(node.op_type, 0)
    if (opset(node) < change) != (version < change):
        return f"{what} has another meaning"
    if not other.min_input <= _inputs(node) <= other.max_input or len(node.outputs) > other.max_output:
        return f"{what} has other inputs or outputs"
    if not takes(node, version):
        return f"{what} does not take its types"
    unread = unknown_attributes(node, version)
    if unread:
        return f"{what} has no attribute '{unread[0]}'"
    return f"{what} gives another shape" if own.since_version >= _RECENT and _shapes_change(node, version) else None


def _shapes_change(node: ir.Node, version: int) -> bool:
    """A net for changes of meaning that no table here knows of."""
    expected = [static_shape(value) for value in node.outputs]
    if subgraphs(node) or None in expected:
        return False
    known = schema(node.op_type, version).attributes  # type: ignore[union-attr]
    attributes = [given for name, given in node.attributes.items() if name in known]
    outputs = [ir.Value(name=value.name) for value in node.outputs]
    twin = ir.Node("", node.op_type, node.inputs[: _inputs(node)], attributes, outputs=outputs)
    nodes.infer(twin, {"": version})
    twin.resize_inputs(0)
    return expected != [static_shape(value) for value in outputs]


def unknown_attributes(node: ir.Node, version: int) -> list[str]:
    """Those that matter to the node's result, and that its operator lacks in that opset."""
    own, other = schema(node.op_type, opset(node)), schema(node.op_type, version)
    if own is None or other is None or own.since_version == other.since_version:
        return []
    known = {*other.attributes, *_IDLE}
    return [name for name, given in node.attributes.items() if name not in known and not _is_default(given, own)]


def carry_over(node: ir.Node, version: int) -> None:
    reason = obstacle(node, version)
    if reason is not None:
        raise Cannot(reason)
    node.resize_inputs(_inputs(node))
    other = schema(node.op_type, version)
    if other is not None and differs(node, version):
        for name in set(node.attributes) - set(other.attributes):
            del node.attributes[name]
    node.version = version


def _inputs(node: ir.Node) -> int:
    """Without the empty ones at the end, which old parsers count as given."""
    count = len(node.inputs)
    while count and node.inputs[count - 1] is None and node.op_type != "Loop":
        count -= 1
    return count


def _is_default(given: ir.Attr, definition: onnx.defs.OpSchema) -> bool:
    if given.name == "dilations":
        return set(given.value) <= {1}
    formal = definition.attributes.get(given.name)
    if formal is None or not formal.default_value.name:
        return False
    return bool(given.value == ir.serde.deserialize_attribute(formal.default_value).value)
