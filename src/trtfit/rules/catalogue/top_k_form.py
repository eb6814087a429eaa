"""Before 8.5, TopK ignores `largest=0`. Every version limits K, and takes it along one of the last four axes only.
TensorRT 7 ignores `select_last_index` in ArgMax and ArgMin, which it builds as TopK."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ...targets.tensorrt import LINES
from ..cannot import Cannot
from ..reading import (
    attribute,
    needed_rank,
    needed_setting,
    needed_shape,
    needed_size,
    rank,
    setting,
    size,
    source,
    table_size,
)
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_MAX_MASK = 2**26  # elements of the comparison that strikes out one round's picks


def _k(node: ir.Node) -> int:
    return int((setting(node, "k", 1) or [0])[0])


def _axis(node: ir.Node) -> int:
    return int(attribute(node, "axis", -1 if node.op_type == "TopK" else 0))


def _far_axis(node: ir.Node) -> bool:
    count = rank(operand(node, 0))
    return bool(count and count - _axis(node) % count > 4)


def _beyond_axis(node: ir.Node) -> bool:
    length = size(operand(node, 0), _axis(node))
    return length is not None and _k(node) > length


def repair(node: ir.Node, write: Writer) -> Sequence[ir.Value]:
    if node.op_type != "TopK":
        return [_arg(node, write)]
    if _beyond_axis(node):
        raise Cannot("no runtime can run that; export the model at the size that you use")
    data, axis, k = source(node), _axis(node), (needed_setting(node, "k", 1) or [0])[0]
    smallest, moved = not attribute(node, "largest", 1), _far_axis(node) or k > write.tensorrt.max_top_k
    data = write.op("Neg", data) if smallest else data
    if moved:
        rounds = _in_rounds(write, write.swap_with_last(data, axis), k)
        values, indices = (write.swap_with_last(part, axis) for part in rounds)
    else:
        values, indices = write.node("TopK", [data, integers(k)], {"axis": axis}, 2)
    return [write.op("Neg", values) if smallest else values, indices]


def _in_rounds(write: Writer, data: ir.Value, k: int) -> list[ir.Value]:
    """Takes as many as the target allows, strikes them out, and takes the next."""
    limit, last, rounds = write.tensorrt.max_top_k, needed_rank(data) - 1, []
    if k > limit and math.prod(needed_shape(data)) * limit > _MAX_MASK:
        raise Cannot(f"taking them in rounds would need too much memory; export with K at most {limit}")
    for taken in range(0, k, limit):
        rounds.append(write.node("TopK", [data, integers(min(limit, k - taken))], {"axis": last}, 2))
        if taken + limit < k:
            picks = write.with_axes("Unsqueeze", rounds[-1][1], [last + 1])
            same = write.op("Equal", picks, np.arange(needed_size(data, last)))
            marks = write.op("Where", same, write.like(data, 1), write.like(data, 0))
            picked = write.op("Greater", write.with_axes("ReduceMax", marks, [last], keepdims=0), 0)
            data = write.op("Where", picked, -np.inf, write.floating(data))
    return [write.concat(parts, last) for parts in zip(*rounds, strict=True)]


def _arg(node: ir.Node, write: Writer) -> ir.Value:
    axis, data = _axis(node), source(node)
    from_end = attribute(node, "select_last_index", 0)
    if from_end:
        data = write.take(data, axis, np.arange(table_size(needed_size(data, axis)))[::-1])
    if needed_rank(data) == 1:
        index = write.op(node.op_type, write.with_axes("Unsqueeze", data, [0]), axis=1, keepdims=0)
    else:
        index = write.op(node.op_type, write.swap_with_last(data, axis), axis=needed_rank(data) - 1)
        index = write.swap_with_last(index, axis)
    index = write.op("Sub", needed_size(data, axis) - 1, index) if from_end else index
    return index if attribute(node, "keepdims", 1) else write.with_axes("Squeeze", index, [axis % needed_rank(data)])


def _over(limit: int) -> Fault:
    later = next((line.version for line in LINES if line.max_top_k > limit), None)
    first = next(line.version for line in LINES if line.max_top_k == limit)
    problem = f"TopK asks for more than {limit} values"
    return Fault("TopK", problem, lambda node: _k(node) > limit, since=first, until=later, message="top-k-limit")


# fmt: off
RULE = Rule(
    "top-k-form",
    [
        Fault("TopK", "TopK asks for more values than its axis has", _beyond_axis, message="top-k-axis"),
        *map(_over, sorted({line.max_top_k for line in LINES})),
        Fault("TopK ArgMax ArgMin", "{op} works along an axis before the last four", _far_axis),
        Fault("ArgMax ArgMin", "{op} works on one axis alone, and its layer needs two",
              lambda node: rank(operand(node, 0)) == 1, until=(8, 5)),
        Fault("TopK", "TopK's largest=0 is ignored, and it returns the largest",
              lambda node: not attribute(node, "largest", 1), Kind.WRONG, until=(8, 5)),
        Fault("ArgMax ArgMin", "{op}'s select_last_index is ignored",
              lambda node: attribute(node, "select_last_index", 0), Kind.WRONG, until=(8, 0)),
    ],
    "taken on negated, reversed or transposed data, and in several rounds for a large K",
    repair,
)
# fmt: on
