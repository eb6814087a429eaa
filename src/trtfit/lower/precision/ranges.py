"""Measures how large a network's tensors get."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import copy
from ...graph.evaluate import Session


def peaks(network: ir.Model, names: Sequence[str], inputs: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """For each named tensor, its largest magnitude on each of `inputs`, which are single prepared pictures."""
    model = copy(network)
    graph, wanted = model.graph, set(names)
    build, gauges = Builder(graph, "peak/"), {}
    for node in list(graph):
        for value in node.outputs:
            if value.name in wanted:
                size = build.op("Abs", value)
                gauges[value.name] = peak = build.op("ReduceMax", size, keepdims=0)
                # Right behind the tensor, so that it can be freed at once.
                graph.insert_after(node, [each for each in (size.producer(), peak.producer()) if each is not None])
    if not gauges:
        return {}
    graph.outputs[:] = gauges.values()
    session, picture = Session(model), graph.inputs[0]
    measured = np.array([session({picture.name or "": planes[None]}) for planes in inputs])
    return dict(zip(gauges, measured.T, strict=True))
