"""Merges convolutions that read one tensor, together with their activations.

TensorRT merges them too, but without a SiLU or a Mish behind them, which then takes a layer of its own for each.
"""

import collections
import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import stays_fp32
from . import convolutions

_GATES = (("Sigmoid",), ("Softplus", "Tanh"))  # a SiLU and a Mish multiply a number by these of itself
_LANES = 8  # a tensor core reads a part of a tensor in place only if it starts and ends at a multiple


def merge(model: ir.Model, build: Builder) -> bool:
    groups = collections.defaultdict(list)
    for node in model.graph:
        own = convolutions.plain(node)
        for gate in _GATES:
            if own and len(own.weights) % _LANES == 0 and (result := _gated(node.outputs[0], gate)):
                groups[node.inputs[0], gate, own.weights.shape[2:], own.strides, own.pads].append((own, result))
    replaced: dict[ir.Value, ir.Value] = {}
    for (source, gate, *_), members in groups.items():
        parts, results = zip(*members, strict=True)
        if len(parts) > 1:
            replaced |= zip(results, _merged(build, source, gate, parts), strict=True)
    for old, new in replaced.items():  # only now, since one group may read another's result
        old.replace_all_uses_with(new)
    return bool(replaced)


def _merged(
    build: Builder, source: ir.Value | None, gate: Sequence[str], parts: Sequence[convolutions.Convolution]
) -> list[ir.Value]:
    weights, bias = np.concatenate([part.weights for part in parts]), np.concatenate([part.bias for part in parts])
    (linear,) = build.node("Conv", [source, weights, bias], convolutions.attributes(parts[0]))
    factor = functools.reduce(lambda value, operator: build.op(operator, value), gate, linear)
    whole, ends = build.op("Mul", linear, factor), np.cumsum([len(part.bias) for part in parts])
    return [build.slice(whole, 1, end - len(part.bias), end) for part, end in zip(parts, ends.tolist(), strict=True)]


def _gated(value: ir.Value, gate: Sequence[str]) -> ir.Value | None:
    """The result of that activation, if it alone reads the value."""
    readers = {node.op_type: node for node in value.consumers()}
    if len(value.uses()) != 2 or set(readers) != {"Mul", gate[0]}:
        return None
    chain = [readers[gate[0]]]
    for operator in (*gate[1:], "Mul"):
        following = chain[-1].outputs[0].consumers()
        if [node.op_type for node in following] != [operator]:
            return None
        chain += following
    shown = any(each.is_graph_output() for each in (value, *(node.outputs[0] for node in chain)))
    return None if shown or chain[-1] is not readers["Mul"] or any(map(stays_fp32, chain)) else chain[-1].outputs[0]
