"""Merges convolutions that read one tensor, together with their activations.

TensorRT merges them too, but without a SiLU behind them, which then takes a layer of its own for each.
"""

import collections
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import stays_fp32
from . import convolutions

_LANES = 8  # a tensor core reads a part of a tensor in place only if it starts and ends at a multiple


def merge(model: ir.Model, build: Builder) -> bool:
    groups = collections.defaultdict(list)
    for node in model.graph:
        own = convolutions.plain(node)
        if own and len(own.weights) % _LANES == 0 and (result := _silu_of(node.outputs[0])):
            groups[node.inputs[0], own.weights.shape[2:], own.strides, own.pads].append((own, result))
    replaced: dict[ir.Value, ir.Value] = {}
    for (source, *_), members in groups.items():
        parts, results = zip(*members, strict=True)
        if len(parts) > 1:
            replaced |= zip(results, _merged(build, source, parts), strict=True)
    for old, new in replaced.items():  # only now, since one group may read another's result
        old.replace_all_uses_with(new)
    return bool(replaced)


def _merged(build: Builder, source: ir.Value | None, parts: Sequence[convolutions.Convolution]) -> list[ir.Value]:
    weights, bias = np.concatenate([part.weights for part in parts]), np.concatenate([part.bias for part in parts])
    (linear,) = build.node("Conv", [source, weights, bias], convolutions.attributes(parts[0]))
    whole, ends = build.op("Mul", linear, build.op("Sigmoid", linear)), np.cumsum([len(part.bias) for part in parts])
    return [build.slice(whole, 1, end - len(part.bias), end) for part, end in zip(parts, ends.tolist(), strict=True)]


def _silu_of(value: ir.Value) -> ir.Value | None:
    """The result of a SiLU that alone reads the value."""
    readers = {node.op_type: node for node in value.consumers()}
    if len(value.uses()) != 2 or set(readers) != {"Mul", "Sigmoid"} or any(map(stays_fp32, readers.values())):
        return None
    gate, result = readers["Sigmoid"].outputs[0], readers["Mul"].outputs[0]
    alone = list(gate.consumers()) == [readers["Mul"]]
    return result if alone and not any(each.is_graph_output() for each in (value, gate, result)) else None
