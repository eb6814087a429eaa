"""Merges convolutions that read one tensor, together with their activations.

TensorRT merges them too, but without a SiLU or Mish behind them, which then takes a layer of its own for each.
"""

import collections
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import static_shape, stays_fp32
from . import convolutions

_GATES = (("Sigmoid",), ("Softplus", "Tanh"))  # what multiplies x in SiLU and in Mish
_LANES = 8  # a tensor core reads a part of a tensor in place only if it starts and ends at a multiple


def merge(model: ir.Model, build: Builder) -> bool:
    groups = collections.defaultdict(list)
    for node in model.graph:
        own = convolutions.plain(node)
        activation = _activation(node.outputs[0]) if own and len(own.weights) % _LANES == 0 else None
        if own and activation:
            gate, result = activation
            groups[node.inputs[0], own.weights.shape[2:], own.strides, own.pads, gate].append((own, result))
    merged = {key: members for key, members in groups.items() if len(members) > 1}
    replaced: dict[ir.Value, ir.Value] = {}
    for (source, *_, gate), members in merged.items():
        parts, results = zip(*members, strict=True)
        replaced |= zip(results, _merged(build, source, parts, gate), strict=True)
    for old, new in replaced.items():  # only now, since one group may read another's result
        old.replace_all_uses_with(new)
    return bool(merged)


def _merged(
    build: Builder, source: ir.Value | None, parts: Sequence[convolutions.Convolution], gate: Sequence[str]
) -> list[ir.Value]:
    weights, bias = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    (linear,) = build.node("Conv", [source, weights, bias], convolutions.attributes(parts[0]))
    factor = linear
    for op_type in gate:
        factor = build.op(op_type, factor)
    whole, ends = build.op("Mul", linear, factor), np.cumsum([len(part.bias) for part in parts]).tolist()
    return [build.slice(whole, 1, end - len(part.bias), end) for part, end in zip(parts, ends, strict=True)]


def _activation(value: ir.Value) -> tuple[tuple[str, ...], ir.Value] | None:
    """The gate and the result of a SiLU or Mish that alone reads the value."""
    readers = value.consumers()
    product = next((node for node in readers if node.op_type == "Mul"), None)
    if len(readers) != 2 or product is None or value.is_graph_output() or static_shape(value) is None:
        return None
    gate, node = [], next(node for node in readers if node is not product)
    while node is not product and len(node.outputs[0].uses()) == 1 and not node.outputs[0].is_graph_output():
        gate.append(node.op_type)
        (node,) = node.outputs[0].consumers()
    result = product.outputs[0]
    usable = node is product and tuple(gate) in _GATES and not (stays_fp32(product) or result.is_graph_output())
    return (tuple(gate), result) if usable else None
