"""Operators written in others: by hand where that is short, else by the function that ONNX defines for them."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ..graph.edit import constant, operand, standard, static_shape, subgraphs
from ..graph.fold import fold
from ..graph.nodes import schema
from .cannot import Cannot
from .indexing import from_start
from .reading import attribute, needed_rank, needed_setting, needed_shape, needed_size, opset, source, table_size
from .writer import Results, Writer

_MAX_MATRIX_SIDE = 2048


def _xor(node: ir.Node, write: Writer) -> ir.Value:
    return write.op("And", write.op("Or", *node.inputs), write.op("Not", write.op("And", *node.inputs)))


def _sign(node: ir.Node, write: Writer) -> ir.Value:
    x = source(node)
    negative = write.op("Where", write.op("Less", x, 0), write.like(x, -1), x)
    return write.op("Where", write.op("Greater", x, 0), write.like(x, 1), negative)


def _round(node: ir.Node, write: Writer) -> ir.Value:
    """Halves go to the even neighbour."""
    x = source(node)
    low = write.op("Floor", x)
    even = write.op("Mul", write.op("Ceil", write.op("Mul", low, 0.5)), 2)
    rest = write.op("Sub", x, low)
    upper = write.op("Where", write.op("Greater", rest, 0.5), write.op("Ceil", x), even)
    return write.op("Where", write.op("Less", rest, 0.5), low, upper)


def _is_nan(node: ir.Node, write: Writer) -> ir.Value:
    return write.op("Not", write.op("Equal", source(node), source(node)))


def _is_inf(node: ir.Node, write: Writer) -> ir.Value:
    ends = (("detect_positive", np.inf), ("detect_negative", -np.inf))
    return write.op(
        "Or", *(write.op("Equal", source(node), end if attribute(node, name, 1) else np.nan) for name, end in ends)
    )


def _cumulative_sum(node: ir.Node, write: Writer) -> ir.Value:
    data, axis = write.floating(source(node)), (needed_setting(node, "axis", 1) or [0])[0]
    length = needed_size(data, axis)
    if length > _MAX_MATRIX_SIDE:
        raise Cannot(f"its axis is longer than {_MAX_MATRIX_SIDE}")
    matrix = np.triu(np.ones((length, length)), attribute(node, "exclusive", 0))
    matrix = write.like(data, matrix.T if attribute(node, "reverse", 0) else matrix)
    if needed_rank(data) == 1:
        total = write.to_shape(write.op("MatMul", write.to_shape(data, (1, length)), matrix), (length,))
    else:
        total = write.swap_with_last(write.op("MatMul", write.swap_with_last(data, axis), matrix), axis)
    return write.cast(total, source(node).dtype)


def _triangle(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    rows, columns = needed_size(data, -2), needed_size(data, -1)
    table_size(rows, columns)
    above = np.arange(columns) - np.arange(rows)[:, None]
    k = (needed_setting(node, "k", 1) or [0])[0]
    return write.op("Where", above >= k if attribute(node, "upper", 1) else above <= k, data, 0)


def _marks(write: Writer, indices: ir.Value, depth: int, axis: int) -> ir.Value:
    """True where the place along `axis` is the index. The indices have size 1 there."""
    places = np.arange(table_size(depth)).reshape((-1,) + (1,) * (needed_rank(indices) - axis - 1))
    return write.op("Equal", indices, write.like(indices, places))


def _one_hot(node: ir.Node, write: Writer) -> ir.Value:
    axis = attribute(node, "axis", -1) % (needed_rank(source(node)) + 1)
    indices = write.with_axes("Unsqueeze", write.cast(source(node), ir.DataType.INT64), [axis])
    depth = int((needed_setting(node, "depth", 1) or [0])[0])
    marks = _marks(write, from_start(write, indices, node.outputs[0], axis), depth, axis)
    off, on = (write.slice(source(node, 2), 0, index, index + 1) for index in (0, 1))
    return write.op("Where", marks, on, off)


def _hardmax(node: ir.Node, write: Writer) -> ir.Value:
    data, shape = source(node), needed_shape(source(node))
    axis = attribute(node, "axis", -1 if opset(node) >= 13 else 1) % len(shape)
    if opset(node) < 13:
        data = write.to_shape(data, (*shape[:axis], int(np.prod(shape[axis:]))))
    marks = _marks(write, write.op("ArgMax", data, axis=axis), needed_size(data, axis), axis)
    return write.to_shape(write.op("Where", marks, write.like(data, 1), write.like(data, 0)), shape)


def _lp_normalization(node: ir.Node, write: Writer) -> ir.Value:
    data, op = source(node), "ReduceL1" if attribute(node, "p", 2) == 1 else "ReduceL2"
    norm = write.with_axes(op, data, [attribute(node, "axis", -1)])
    return write.op("Div", data, write.op("Where", write.op("Greater", norm, 0), norm, 1))


def _scatter(node: ir.Node, write: Writer) -> ir.Value:
    return write.op("ScatterElements", *node.inputs, axis=attribute(node, "axis", 0))


BY_HAND: dict[str, Callable[[ir.Node, Writer], ir.Value]] = {
    "CastLike": lambda node, write: write.cast(source(node), source(node, 1).dtype),
    "CumSum": _cumulative_sum,
    "Hardmax": _hardmax,
    "IsInf": _is_inf,
    "IsNaN": _is_nan,
    "LpNormalization": _lp_normalization,
    "OneHot": _one_hot,
    "Round": _round,
    "Scatter": _scatter,
    "Sign": _sign,
    "Trilu": _triangle,
    "Xor": _xor,
}


def exists(node: ir.Node) -> bool:
    if node.op_type == "DynamicQuantizeLinear":  # its function ends in a quantiser that no TensorRT takes
        return False
    definition = schema(node.op_type, opset(node))
    return definition is not None and (node.op_type in BY_HAND or bool(_function_opsets(definition)))


def write_out(node: ir.Node, write: Writer) -> Results:
    if not standard(node) or not exists(node):
        raise Cannot("it has no equivalent in other operators")
    return BY_HAND[node.op_type](node, write) if node.op_type in BY_HAND else _by_function(node, write)


def _function_opsets(definition: onnx.defs.OpSchema) -> list[int]:
    return [*definition.function_opset_versions, *definition.context_dependent_function_opset_versions]  # type: ignore[attr-defined]


def _function(node: ir.Node) -> ir.Function:
    definition = schema(node.op_type, opset(node))
    assert definition is not None
    proto, version = onnx.FunctionProto(), min(_function_opsets(definition))
    if definition.has_context_dependent_function:  # type: ignore[attr-defined]
        types = [(ir.serde.serialize_value(value).type if value else onnx.TypeProto()) for value in node.inputs]
        proto.ParseFromString(
            definition.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, ir.serde.serialize_node(node).SerializeToString(), [kind.SerializeToString() for kind in types]
            )
        )
    else:
        proto.ParseFromString(definition.get_function_with_opset_version(version))  # type: ignore[attr-defined]
    if not proto.node:
        raise Cannot("ONNX defines no equivalent for this form of it")
    defaults = [formal.default_value for formal in definition.attributes.values() if formal.default_value.name]
    del proto.attribute[:]
    proto.attribute_proto.extend(defaults)
    proto.domain = "equivalent"
    wanted = [name for name, value in zip(proto.output, node.outputs, strict=False) if value.name]
    del proto.output[:]
    proto.output.extend(wanted)
    return ir.serde.deserialize_function(proto)


def _by_function(node: ir.Node, write: Writer) -> Sequence[ir.Value | None]:
    """Folds the function's body on its own, so that its shape arithmetic is gone before the rules see it."""
    function = _function(node)
    stand_ins = {
        value: ir.Value(name=f"given_{number}", type=value.type, shape=value.shape, const_value=value.const_value)
        for number, value in enumerate(dict.fromkeys(node.inputs))
        if value is not None
    }
    operands = [stand_ins.get(operand(node, index)) for index in range(len(function.inputs))]  # type: ignore[arg-type]
    outputs = [ir.Value(name=f"result_{number}") for number in range(len(function.outputs))]
    call = ir.node(function.name, operands, dict(node.attributes), domain=function.domain, outputs=outputs)
    free = {value: stand_in for value, stand_in in stand_ins.items() if stand_in.const_value is None}
    graph = ir.Graph(
        list(free.values()),
        outputs,
        nodes=[call],
        initializers=[stand_in for stand_in in stand_ins.values() if stand_in.const_value is not None],
        opset_imports={**function.opset_imports, function.domain: 1},
    )
    model = ir.Model(graph, ir_version=10, functions=[function])
    InlinePass()(model)
    body = fold(model).graph
    if all(static_shape(value) is not None for value in free) and None in map(static_shape, body.outputs):
        raise Cannot("the shape of its result depends on the data")
    results = iter(splice(write, body, list(free), model.opset_imports[""]))
    return [next(results) if old.name else None for old in node.outputs]


def splice(write: Writer, graph: ir.Graph, inputs: Sequence[ir.Value], version: int) -> list[ir.Value]:
    """Writes a copy of the graph's nodes."""
    copies = dict(zip(graph.inputs, inputs, strict=True))

    def copy(value: ir.Value) -> ir.Value:
        data = constant(value)
        if value not in copies and data is not None:
            copies[value] = write.constant(data)
        return copies.get(value, value)

    for inner in graph:
        if subgraphs(inner) or not standard(inner):
            raise Cannot(f"that would take a nested {inner.op_type}")
        operands = [value and copy(value) for value in inner.inputs]
        made = write.node(
            inner.op_type, operands, dict(inner.attributes), len(inner.outputs), opset=inner.version or version
        )
        copies.update(zip(inner.outputs, made, strict=True))
    return [copy(value) for value in graph.outputs]
