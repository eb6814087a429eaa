"""Finds out how long a Loop runs without unrolling it, by running only what decides that."""

from collections.abc import Callable

import numpy as np
import onnx
import onnx_ir as ir

from .edit import reads
from .evaluate import CannotRun, Session

Constant = Callable[[ir.Value], np.ndarray | None]  # the data of a value from outside the body, if it is known


def count_trips(loop: ir.Node, constant: Constant, opset: int, most: int) -> int | None:
    """Counts up to `most`. None if the Loop's condition depends on anything but constants."""
    body = loop.attributes["body"].as_graph()
    nodes, carried, given = _behind_condition(body)
    starts = [loop.inputs[index] for index in carried]
    data = [None if value is None else constant(value) for value in (*starts, *given)]
    if any(each is None or not each.size for each in data):  # ONNX Runtime crashes on an empty condition
        return None
    names = [f"start#{index}" for index in carried] + [value.name or "" for value in given]
    constants = dict(zip(names, data, strict=True)) | {"most#": np.array(most, np.int64)}
    inner = onnx.helper.make_graph(
        [
            *map(ir.serde.serialize_node, nodes),
            onnx.helper.make_node("Identity", [body.inputs[0].name or ""], ["trip#"]),
        ],
        "condition",
        [ir.serde.serialize_value(body.inputs[index]) for index in (0, *carried)],
        [onnx.ValueInfoProto(name=name) for name in (*(body.outputs[index - 1].name for index in carried), "trip#")],
    )
    ends = [f"end#{index}" for index in carried[1:]]
    outer = onnx.helper.make_graph(
        [onnx.helper.make_node("Loop", ["most#", *names[: len(carried)]], [*ends, "trips#"], body=inner)],
        "count",
        [],
        [onnx.ValueInfoProto(name="trips#")],
        [onnx.numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()],
    )
    try:
        model = onnx.helper.make_model(outer, opset_imports=[onnx.helper.make_opsetid("", opset)])
        return len(Session(model, threads=1)({})[0])
    except CannotRun:
        return None


def _behind_condition(body: ir.Graph) -> tuple[list[ir.Node], list[int], list[ir.Value]]:
    """The nodes that the condition needs, the numbers of the inputs that it needs, and the values from elsewhere."""
    numbers = {value: index for index, value in enumerate(body.inputs)}
    seen: dict[ir.Value, None] = {}
    pending = [body.inputs[1]]
    while pending:
        value = pending.pop()
        if value not in seen:
            seen[value], node = None, value.producer()
            if numbers.get(value):
                pending.append(body.outputs[numbers[value] - 1])
            elif node is not None and node.graph is body:
                pending.extend(reads(node))
    nodes = [node for node in body if any(value in seen for value in node.outputs)]
    made = {value for node in nodes for value in node.outputs}
    carried = sorted(numbers[value] for value in seen if numbers.get(value))
    return nodes, carried, [value for value in seen if value not in made and value not in numbers]
