"""Finds the tensors through which all that a model's own NMS sees must pass."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import onnx_ir as ir

from ....graph.edit import reads, static_shape, upstream
from ..columns import tables
from ..tail import Tail

_MOST_SINGLES, _MOST_PAIRS, _MOST_TABLES = 2, 4, 48
_CHOOSERS = ("TopK", "NonZero", "ArgMax", "ReduceMax")


def _is_nms(node: ir.Node) -> bool:
    return node.op_type == "NonMaxSuppression" or "NMS" in node.op_type


def holds_nms(model: ir.Model) -> bool:
    """For rotated boxes there is no such node: an export ranks them, and compares all pairs through a logarithm."""
    nodes = list(model.graph.all_nodes())
    if any(map(_is_nms, nodes)):
        return True
    late = Tail(model, list(model.graph.outputs)).nodes if any(node.op_type == "Cos" for node in nodes) else []
    return {"TopK", "Cos", "Log", "Exp"} <= {node.op_type for node in late}


def cuts(fixed: ir.Model, names: Collection[str | None]) -> Iterator[tuple[list[ir.Value], list[ir.Value]]]:
    """One table, or boxes and scores, with those names; the latest first. With each, the outputs that lie beside."""
    outputs = list(fixed.graph.outputs)
    beside = [value for value in outputs if len(static_shape(value) or ()) == 4 and not tables(value)]
    lists = [value for value in outputs if value not in beside]
    tail = Tail(fixed, lists)
    late: set[ir.Node | None] = set()
    for node in tail.nodes:
        if node.op_type in _CHOOSERS or _is_nms(node) or any(value.producer() in late for value in reads(node)):
            late.add(node)
    early = (value for node in reversed(tail.nodes) if node not in late for value in node.outputs)
    found = [value for value in early if value.dtype == ir.DataType.FLOAT and value.name in names and tables(value)]
    found = found[:_MOST_TABLES]
    singles = [value for value in found if _separates([value], lists, tail)]
    parts = itertools.permutations([value for value in found if value not in singles], 2)
    pairs = (list(pair) for pair in parts if _could_pair(*pair) and _separates(pair, lists, tail))
    ways = itertools.chain(([value] for value in singles[:_MOST_SINGLES]), itertools.islice(pairs, _MOST_PAIRS))
    return ((values, beside) for values in ways)


def _could_pair(boxes: ir.Value, scores: ir.Value) -> bool:
    return any(len(one) == 4 and one.rows == other.rows for one in tables(boxes) for other in tables(scores))


def _separates(values: Sequence[ir.Value], outputs: Sequence[ir.Value], tail: Tail) -> bool:
    needed = {value for node in upstream(outputs, [*values, *tail.inputs]) for value in reads(node)}
    return needed.issuperset(values) and needed.isdisjoint(tail.inputs)
