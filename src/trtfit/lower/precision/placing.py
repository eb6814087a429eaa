"""Chooses where else to round, so that TensorRT can fuse each convolution with its activation and its quantiser.

It can only if all that reads the result takes it in INT8 with one scale. So tensors that are merely joined, cut, pooled
or enlarged copies of each other share the largest of their scales, and are rounded where they are made.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...graph.edit import stays_fp32, upstream
from .int8 import scales_of

_MOVES = ("Concat", "MaxPool", "Resize", "Slice", "Split")
_LANES = 32  # INT8's tensor cores take channels in groups of so many, and pad the rest
_STEM_STRIDE = 4


class Placed(NamedTuple):
    scales: dict[str, float]
    stored: set[str]  # rounded for all their readers


def addend_scales(network: ir.Model, inputs: Iterable[np.ndarray]) -> dict[str, float]:
    """For what a shortcut is added to, where that comes from a SiLU or a Mish. A bare convolution takes the sum in."""
    sums = [node for node in network.graph if node.op_type == "Add" and not stays_fp32(node)]
    names = [value.name or "" for node in sums for value in node.inputs if value and _is_gated(value)]
    return scales_of(network, names, inputs) if names else {}


def slow_stem(network: ir.Model) -> set[str]:
    """The inputs of the first convolutions of a SiLU or Mish network, as far as INT8 would slow them down.

    With a quantiser behind such a first layer, TensorRT 8.5 runs that layer in FP32. And narrow maps at a high
    resolution are no smaller in INT8. docs/precision.md has the figures.
    """
    graph = network.graph
    convs = [node for node in graph if node.op_type == "Conv"]
    gated = [node.outputs[0] for node in convs[0].outputs[0].consumers() if _is_gated(node.outputs[0])] if convs else []
    height = _size(graph.inputs[0], 2)
    if not gated or not height:
        return set()
    slow, late = set(gated), set[ir.Value]()
    for group in _groups(graph):
        if any(0 < _size(value, 1) < _LANES for value in group):
            slow |= group
    for node in graph:
        shrunk = node.op_type == "Conv" and _size(node.outputs[0], 2) * _STEM_STRIDE < height
        if shrunk or late.intersection(node.inputs):
            late.update(node.outputs)
    stem = upstream(node.outputs[0] for node in convs if node.inputs[0] in slow - late)
    names = {node.inputs[0].name or "" for node in convs[1:] if node in stem and node.inputs[0]}
    return names if 2 * len(stem.intersection(convs)) < len(convs) else set()  # else it is no stem, but the network


def place(
    network: ir.Model, scales: Mapping[str, float], spared: Collection[str], addends: Mapping[str, float]
) -> Placed:
    """`scales` are those of the quantised convolutions' inputs."""
    placed = Placed(dict(scales), set())
    for group in _groups(network.graph):
        names = [value.name or "" for value in group]
        known = [scales[name] for name in names if name in scales]
        made = [value for value in group if not _moves(value.producer())]
        if not known or any(name in spared for name in names) or any(value.producer() is None for value in made):
            continue
        placed.scales.update((name, max(known)) for name in names if name in scales)
        for value in made:
            placed.scales[value.name or ""] = max(known)
            placed.stored.add(value.name or "")
    for node in network.graph:
        if node.op_type == "Add" and node.outputs[0].name in placed.stored:
            for name in [value.name or "" for value in node.inputs if value and value.name in addends]:
                if name not in spared:
                    placed.scales.setdefault(name, addends[name])
                    placed.stored.add(name)
    return placed


def _size(value: ir.Value, axis: int) -> int:
    """Of a map [batch, channels, height, width]; 0 for anything else."""
    size = value.shape[axis] if value.shape is not None and value.shape.rank() == 4 else 0
    return size if isinstance(size, int) else 0


def _is_gated(value: ir.Value) -> bool:
    node = value.producer()
    sources = [operand.producer() for operand in node.inputs if operand] if node and node.op_type == "Mul" else []
    return {"Conv"} < {source.op_type for source in sources if source} <= {"Conv", "Sigmoid", "Tanh"}


def _moves(node: ir.Node | None) -> bool:
    if node is None or node.op_type not in _MOVES or stays_fp32(node):
        return False
    return node.attributes.get_string("mode", "nearest") == "nearest"


def _groups(graph: ir.Graph) -> Iterator[set[ir.Value]]:
    """Each tensor is in one."""
    groups = {value: {value} for node in graph for value in node.outputs}
    for node in filter(_moves, graph):
        given = node.inputs if node.op_type == "Concat" else node.inputs[:1]
        joined = set().union(*(groups.get(value, {value}) for value in (*given, *node.outputs) if value))
        groups.update(dict.fromkeys(joined, joined))
    yield from {id(group): group for group in groups.values()}.values()
