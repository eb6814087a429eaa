"""Verifies a bundle's graphs, reading their tensors as the board will."""

from collections.abc import Sequence

import numpy as np

from ..board import consumers
from ..board.compare import SAME
from ..board.errors import Refused
from ..board.manifest import Manifest, Variant
from ..board.nms import Chosen, select
from ..board.preprocess import prepare
from ..board.runtime.pipeline import Tensors, by_role, chosen_by_graph
from ..graph.edit import cut
from ..lower import nms
from ..verify.detections import Case, Mismatch, match
from ..verify.emitted import Emitted
from ..verify.rehearsal import verify_stage
from .graphs import Graph

_NUDGE = np.float32(1 + 2**-20)


def verify_graphs(graphs: Sequence[Graph], manifest: Manifest, cases: Sequence[Case]) -> list[Chosen]:
    """Holds each graph to the original's answers, and returns the first one's detections."""
    results, batches = [], set()
    for graph, variant in zip(graphs, manifest.variants, strict=False):
        # The runtime's `none` form is a part of every other graph of its batch.
        if graph.consumer or graph.task.batch not in batches:
            results.append(_verify(graph, variant, manifest._replace(selection=graph.task.selection), cases))
        batches.add(graph.task.batch)
    return results[0]


def _verify(graph: Graph, variant: Variant, manifest: Manifest, cases: Sequence[Case]) -> list[Chosen]:
    model, task, spec = graph.model, graph.task, manifest.input
    assert spec
    boxes, scores = (value.name or "" for value in graph.before_nms)

    def read(outputs: Tensors, item: int) -> Chosen:
        if graph.consumer:
            return consumers.read(manifest, variant, outputs, item)
        if graph.form == "none":
            return select(outputs[boxes][item], outputs[scores][item], task.selection)
        return chosen_by_graph(by_role(variant, outputs), item, task.selection)

    late = [value for value in model.graph.outputs if value not in graph.before_nms]
    if late:
        verify_stage(cut(model, graph.before_nms, late), task, read)

    emitted, found = Emitted(cut(model, list(model.graph.inputs), [*late, *graph.before_nms])), []
    size, cap = task.batch.tried, nms.candidates(graph.form, task)
    for start in range(0, len(cases), size):
        group = cases[start : start + size]
        planes = [prepare(spec, case.picture) for case in group]
        fillers = [planes[0][:, ::-1]] * (size - len(group))  # an unlike picture, so that a leak between them shows
        batch = np.stack(fillers + planes)
        outputs = emitted(consumers.feed(variant, batch))
        for item, case in enumerate(group, len(fillers)):
            found.append(read(outputs, item))
            try:
                match(case, (outputs[boxes][item], outputs[scores][item]), found[-1], spec, task.selection, cap)
            except Mismatch:
                _refuse_if_unstable(outputs[scores], emitted(consumers.feed(variant, batch * _NUDGE))[scores])
                raise
    return found


def _refuse_if_unstable(scores: np.ndarray, nudged: np.ndarray) -> None:
    """Two right implementations round differently, so they cannot agree on a network that rounding upsets."""
    change = np.abs(scores - nudged).max()
    if not change <= SAME.score:
        raise Refused(
            f"this model cannot be verified: changing the pixels by a millionth moves a score by {change:.3f}. Its "
            "weights are untrained or damaged, or its training diverged. No bundle was written; try another checkpoint."
        )
