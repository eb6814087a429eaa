"""Proves an engine made for another program. It gives only detections, so those are all there is to compare."""

from typing import Optional

import numpy as np

from .. import compare, consumers, cuda
from ..adapter.running import Engine
from ..bundle import PROBE, Bundle
from ..manifest import Variant
from ..nms import Chosen, iou
from ..preprocess import prepare, window
from ..probe import load_probe
from ..runtime.session import Session
from ..spec import Selection

_EXACT = compare.Tolerance(0.02, 0.03)
_SCORE_DRIFT = {"fp32": _EXACT.score, "fp16": 0.08, "int8": 0.3}
_MAY_DIFFER = 0.2  # the share of detections that near ties may change in a lower precision


def can_prove(bundle: Bundle, precision: str) -> bool:
    """Whether the probe shows an object so clearly that rounding cannot hide it."""
    assert bundle.manifest.selection
    scores = load_probe(bundle.checked(PROBE)).detections.scores
    return bool((scores > bundle.manifest.selection.score_threshold + _SCORE_DRIFT[precision]).any())


def engine(bundle: Bundle, variant: Variant, plan: bytes, precision: str) -> Optional[str]:
    """None, or where the answers part."""
    spec, selection = bundle.manifest.input, bundle.manifest.selection
    assert spec and selection
    probe = load_probe(bundle.checked(PROBE))
    with cuda.Current():
        session = Session(Engine(plan))
    batch = variant.batch.tried
    outputs = session(consumers.feed(variant, np.stack([prepare(spec, probe.picture)] * batch)))
    shown = tuple(window(spec, probe.picture.shape[1], probe.picture.shape[0]))
    for item in sorted({0, batch - 1}):
        found = consumers.read(bundle.manifest, variant, outputs, item)
        if precision == "fp32":
            problem = compare.after_nms(probe.detections, found, selection, _EXACT, shown)
        else:
            clipped = [
                one._replace(boxes=np.clip(one.boxes, shown[:2] * 2, shown[2:] * 2))
                for one in (probe.detections, found)
            ]
            problem = roughly(clipped[0], clipped[1], selection, _SCORE_DRIFT[precision])
        if problem:
            return problem
    return None


def roughly(expected: Chosen, found: Chosen, selection: Selection, drift: float) -> Optional[str]:
    """Pairs each clear detection with one of the same class and place, which may be a neighbouring box."""
    if not (np.isfinite(found.scores).all() and np.isfinite(found.boxes).all()):
        return "a detection is not a number"
    for word, ours, theirs in (("missing", expected, found), ("extra", found, expected)):
        floor = theirs.scores.min() if len(theirs.scores) >= selection.max_detections else selection.score_threshold
        visible = (ours.boxes[:, 2:] > ours.boxes[:, :2]).all(axis=1)
        clear = np.flatnonzero((ours.scores > floor + drift) & visible)
        free = np.ones(len(theirs.scores), bool)
        for index in clear:
            alike = free & (theirs.columns == ours.columns[index]) & (abs(theirs.scores - ours.scores[index]) <= drift)
            overlaps = iou(ours.boxes[index], theirs.boxes) * alike
            if (overlaps > 0.4).any():
                free[overlaps.argmax()] = False
        lone = len(clear) - np.count_nonzero(~free)
        if lone > _MAY_DIFFER * len(clear):
            return "{} of {} clear detections are {}".format(lone, len(clear), word)
    return None
