"""Measures a network's inner tensors on single prepared pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import copy
from ...graph.evaluate import Session

STEPS = 127  # of INT8, on either side of 0


def peaks(network: ir.Model, names: Sequence[str], inputs: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """For each named tensor, its largest magnitude on each picture."""
    return _measure(
        network, names, inputs, lambda build, value: build.op("ReduceMax", build.op("Abs", value), keepdims=0)
    )


def rounding_noise(
    network: ir.Model, convolutions: Mapping[str, float], inputs: Iterable[np.ndarray]
) -> dict[str, float]:
    """How much rounding its input to INT8 disturbs a convolution's typical channel, as a share of that one's spread.

    `convolutions` gives the scale of each one's input, by the name of its output.
    """

    def gauge(build: Builder, value: ir.Value) -> ir.Value:
        def mean_square(first: ir.Value, second: ir.Value) -> ir.Value:
            difference = build.op("Sub", first, second)
            return build.op("GlobalAveragePool", build.op("Mul", difference, difference))

        node, scale = value.producer(), convolutions[value.name or ""]
        assert node is not None
        source, *weights = filter(None, node.inputs)
        steps = build.clip(build.op("Round", build.op("Div", source, scale)), -STEPS - 1, STEPS)
        (rough,) = build.node("Conv", [build.op("Mul", steps, scale), *weights], dict(node.attributes))
        return build.concat([mean_square(value, rough), mean_square(value, build.op("GlobalAveragePool", value))], 0)

    noise = {}
    for name, measured in _measure(network, list(convolutions), inputs, gauge).items():
        error, spread = measured.mean(axis=0).reshape(2, -1)
        varied = spread > 0  # on a map of one pixel, none is
        noise[name] = float(np.sqrt(np.median(error[varied] / spread[varied]))) if varied.any() else 0.0
    return noise


def _measure(
    network: ir.Model,
    names: Sequence[str],
    inputs: Iterable[np.ndarray],
    gauge: Callable[[Builder, ir.Value], ir.Value],
) -> dict[str, np.ndarray]:
    """For each named tensor, what the nodes that `gauge` adds to it give, picture by picture."""
    model = copy(network)
    graph, wanted = model.graph, set(names)
    build, gauges = Builder(graph, "gauge/"), {}
    for node in list(graph):
        graph.append(node)  # so each gauge comes right behind its tensor, which can then be freed
        gauges.update({value.name or "": gauge(build, value) for value in node.outputs if value.name in wanted})
    if not gauges:
        return {}
    graph.outputs[:] = gauges.values()
    session, picture = Session(model), graph.inputs[0]
    runs = [session({picture.name or "": planes[None]}) for planes in inputs]
    return dict(zip(gauges, map(np.array, zip(*runs, strict=True)), strict=True))
