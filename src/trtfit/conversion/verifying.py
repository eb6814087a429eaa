"""Verifies a bundle's graphs, reading their tensors as the board will."""

from collections.abc import Sequence

import numpy as np

from ..core.bundle import consumer_tensors
from ..core.bundle.graph_outputs import Tensors, as_emitted, by_role, chosen_by_graph
from ..core.bundle.manifest import Manifest, Variant
from ..core.comparing.tolerances import SAME
from ..core.errors import Refused
from ..core.steps.gathering import Chosen, choose
from ..core.steps.preprocess import prepare
from ..core.steps.selecting import Candidates
from ..graph.edit import cut
from ..lower import nms
from ..verify.detections import Case, Mismatch, match
from ..verify.emitted import Emitted
from ..verify.pictures import tried_size
from ..verify.rehearsal import Reader, verify_stage
from .graphs import Graph

_NUDGE = np.float32(1 + 2**-20)


def verify_graphs(graphs: Sequence[Graph], manifest: Manifest, cases: Sequence[Case]) -> list[Chosen]:
    """Holds each graph to the original's answers, and returns the first one's detections."""
    results, batches = [], set()
    for graph, variant in zip(graphs, manifest.variants, strict=False):
        own = manifest._replace(selection=as_emitted(graph.task.selection, graph.form))
        _verify_choice(graph, variant, own)
        # The network of the runtime's `none` form is a part of every other graph of its batch.
        if graph.consumer or graph.task.batch not in batches:
            results.append(_verify_answers(graph, variant, own, cases))
        batches.add(graph.task.batch)
    return results[0]


def _reader(graph: Graph, variant: Variant, manifest: Manifest) -> Reader:
    selection, (boxes, scores) = manifest.selection, (value.name or "" for value in graph.before_nms)
    assert selection

    def read(outputs: Tensors, item: int) -> Chosen:
        if graph.consumer:
            return consumer_tensors.read(manifest, variant, outputs, item)
        if graph.form == "none":
            return choose(outputs[boxes][item], outputs[scores][item], selection)
        # With the threshold off, so that one which the stage lacks is seen, and not supplied.
        return chosen_by_graph(by_role(variant, outputs), item, selection._replace(score_threshold=-np.inf))

    return read


def _window(variant: Variant) -> tuple[int, ...] | None:
    """Only the rows for Frigate are clipped in the graph."""
    return (0, 0, 1, 1) if any(tensor.role == "detection_rows" for tensor in variant.outputs) else None


def _verify_choice(graph: Graph, variant: Variant, manifest: Manifest) -> None:
    assert manifest.selection
    late = [value for value in graph.model.graph.outputs if value not in graph.before_nms]
    stage, task = cut(graph.model, graph.before_nms, late), graph.task
    size, cap = tried_size(task.batch) if late else 1, nms.candidates(graph.form, task)
    verify_stage(stage, task, size, manifest.selection, cap, _reader(graph, variant, manifest), _window(variant))


def _verify_answers(graph: Graph, variant: Variant, manifest: Manifest, cases: Sequence[Case]) -> list[Chosen]:
    """Every place of the batch holds a picture whose answer is known, and unlike its neighbours'."""
    model, task, spec, selection = graph.model, graph.task, manifest.input, manifest.selection
    assert spec and selection
    boxes, scores = (value.name or "" for value in graph.before_nms)
    emitted = Emitted(
        cut(model, list(model.graph.inputs), list(dict.fromkeys([*model.graph.outputs, *graph.before_nms])))
    )
    read, size, cap = _reader(graph, variant, manifest), tried_size(task.batch), nms.candidates(graph.form, task)
    groups = [range(start, start + size) for start in range(0, len(cases), size)]
    found: dict[int, Chosen] = {}
    for group in groups + [range(task.batch.min)] * task.batch.dynamic:
        numbers = [place % len(cases) for place in group]
        batch = np.stack([prepare(spec, cases[number].picture) for number in numbers])
        outputs = emitted(consumer_tensors.feed(variant, batch))
        for item, number in enumerate(numbers):
            found[number] = read(outputs, item)
            try:
                given = Candidates(outputs[boxes][item], outputs[scores][item])
                match(cases[number], given, found[number], selection, cap, _window(variant))
            except Mismatch:
                _refuse_if_unstable(outputs[scores], emitted(consumer_tensors.feed(variant, batch * _NUDGE))[scores])
                raise
    return [found[number] for number in range(len(cases))]


def _refuse_if_unstable(scores: np.ndarray, nudged: np.ndarray) -> None:
    """Two right implementations round differently, so they cannot agree on a network that rounding upsets."""
    change = np.abs(scores - nudged).max()
    if change > SAME.score:
        raise Refused(
            f"this model cannot be verified: changing the pixels by a millionth moves a score by {change:.3f}. Its "
            "weights are untrained or damaged, or its training diverged. No bundle was written; try another checkpoint."
        )
