"""Proves an engine made for another program. It gives only detections, so those are all there is to judge."""

from typing import Iterator, Optional, Tuple

import numpy as np

from ...core.bundle import consumer_tensors
from ...core.bundle.graph_outputs import as_emitted
from ...core.bundle.manifest import Manifest, Variant
from ...core.bundle.probe import Probe
from ...core.comparing.matching import judge, real, sure_above
from ...core.comparing.tolerances import DETECTIONS, Tolerance
from ...core.steps.gathering import Chosen
from ...core.steps.preprocess import prepare, window
from ...core.steps.selecting import Candidates
from ..runtime.pipeline import Network
from .network import limits_for
from .places import decoy, patterns
from .suppression import CANDIDATES
from .verdict import Verdict, too_weak


def prove(run: Network, manifest: Manifest, variant: Variant, probe: Probe, precision: str) -> Verdict:
    assert manifest.input
    planes = [prepare(manifest.input, picture) for picture in (decoy(probe.picture, manifest.input), probe.picture)]
    last = {}
    for pattern in patterns(variant.batch.max):
        outputs = run(consumer_tensors.feed(variant, np.stack([planes[is_probe] for is_probe in pattern])))
        for item, is_probe in enumerate(pattern):
            last[is_probe] = consumer_tensors.read(manifest, variant, outputs, item)
            problem = is_probe and fault(last[True], manifest, variant, probe, precision)
            if problem:
                return Verdict(wrong=problem)
    unseen = blind_spot(last[True], manifest, variant, probe, precision)
    if not unseen and not fault(last[False], manifest, variant, probe, precision):
        unseen = "the answer to another picture"
    return Verdict(unproved=too_weak(unseen))


def blind_spot(found: Chosen, manifest: Manifest, variant: Variant, probe: Probe, precision: str) -> Optional[str]:
    """A gross fault with which these detections would have passed too, if there is one."""
    return next((name for name, each in _spoilt(found) if not fault(each, manifest, variant, probe, precision)), None)


def fault(found: Chosen, manifest: Manifest, variant: Variant, probe: Probe, precision: str) -> Optional[str]:
    assert manifest.input and manifest.selection
    selection, tolerance = as_emitted(manifest.selection, variant.nms), DETECTIONS[precision]
    given = Candidates(probe.boxes, probe.scores.astype(np.float32))
    floor = sure_above(given.scores, selection, CANDIDATES)
    if not probe.whole:
        floor = max(floor, float(given.scores.max(axis=1).min()))
        given = _with_unknown_rows(given, found, floor, tolerance)
    shown = window(manifest.input, probe.picture.shape[1], probe.picture.shape[0])
    clear = probe.detections.scores > selection.score_threshold + tolerance.score
    columns = set(probe.detections.columns[clear].tolist())
    old, new = (
        sum(max(side.scores[side.columns == column].tolist() + [0]) for column in columns)
        for side in (probe.detections, found)
    )
    problem = judge(given, found, selection, tolerance, shown, floor)
    if not problem and abs(np.log((new + 1e-4) / (old + 1e-4))) > limits_for(probe, precision).gain:
        return "the best detections of each class should score {:.3f} together, not {:.3f}".format(old, new)
    return problem


def _with_unknown_rows(given: Candidates, found: Chosen, floor: float, tolerance: Tolerance) -> Candidates:
    """A detection that is weak enough to come from a row which the probe lacks is taken at its word."""
    weak = (found.scores - tolerance.for_scores(found.scores, found.scores) <= floor) & ~real(given, found, tolerance)
    scores = (found.columns[weak, None] == np.arange(given.scores.shape[1])) * found.scores[weak, None]
    return Candidates(np.vstack([given.boxes, found.boxes[weak]]), np.vstack([given.scores, scores]))


def _spoilt(found: Chosen) -> Iterator[Tuple[str, Chosen]]:
    boxes, scores, columns = found
    yield "no detections", Chosen(boxes[:0], scores[:0], columns[:0])
    yield "halved scores", Chosen(boxes, scores / 2, columns)
    yield "shifted boxes", Chosen(boxes + (boxes[:, 2:3] - boxes[:, :1]) * [0.5, 0, 0.5, 0], scores, columns)
    yield "its classes mixed up", Chosen(boxes, scores, columns + 1)
