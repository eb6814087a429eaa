"""Holds an emitted detector to the original's answers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..board import compare
from ..board.errors import Refused
from ..board.nms import Chosen, select
from ..board.preprocess import window
from ..board.probe import Probe
from ..board.spec import InputSpec, Selection
from ..detector import Answer
from ..sources.lifted import Lifted

_PROBE_ROWS = 64
_REPORT = (
    "If the model was edited after its export, convert the unedited one; otherwise this is a fault in trtfit, and "
    "worth reporting."
)
_EXACT_FORM = (
    "The boxes and scores agree, but the NMS stage in the graph chooses others, as it can in a dense crowd or among "
    "equal scores. Convert with --nms none, which is exact, or leave that picture out of --images."
)


class Mismatch(Refused):
    def __init__(self, place: str, difference: str, way_out: str = _REPORT) -> None:
        super().__init__(f"verification failed on {place}: {difference}. No bundle was written. {way_out}")


@dataclass(frozen=True)
class Case:
    """A picture, and what the result must make of it."""

    name: str
    picture: np.ndarray
    answer: Answer
    expected: Chosen

    def probe(self) -> Probe:
        boxes, scores = self.answer.boxes, self.answer.scores
        rows = np.argsort(-scores.max(axis=1), kind="stable")[:_PROBE_ROWS]
        return Probe(self.picture, self.expected, rows, boxes[rows], scores[rows])


def ask_original(lifted: Lifted, pictures: Mapping[str, np.ndarray], selection: Selection) -> list[Case]:
    own = lifted.detector.selection
    # A higher threshold only drops the weakest; after any other change the original's own NMS is no guide.
    comparable = selection.score_threshold >= own.score_threshold and selection[1:] == own[1:]
    answers = lifted.original.answer(list(pictures.values()))
    return [
        Case(
            name,
            picture,
            answer,
            above(answer.chosen, selection.score_threshold)
            if answer.chosen is not None and comparable
            else select(answer.boxes, answer.scores, selection),
        )
        for (name, picture), answer in zip(pictures.items(), answers, strict=True)
    ]


def match(
    case: Case,
    before_nms: tuple[np.ndarray, np.ndarray],
    found: Chosen,
    spec: InputSpec,
    selection: Selection,
    candidates: int | None,
) -> None:
    """Raises `Mismatch` unless the result's boxes, scores and detections are the original's."""
    difference = compare.before_nms((case.answer.boxes, case.answer.scores), before_nms, compare.SAME)
    if difference is not None:
        raise Mismatch(case.name, difference)
    floor = max(selection.score_threshold, _exact_above(before_nms[1], found, selection, candidates))
    exact, shown = selection._replace(score_threshold=floor), window(spec, case.picture.shape[1], case.picture.shape[0])

    def against(expected: Chosen) -> str | None:
        return compare.after_nms(above(expected, floor), above(found, floor), exact, compare.SAME, shown)

    difference = against(case.expected)
    if difference is None:
        return
    if in_stage := against(select(*before_nms, selection)):
        raise Mismatch(case.name, in_stage, _EXACT_FORM)
    # These very numbers were suppressed rightly. Among saturated scores the last bit decides a box's class and rank,
    # so only a model with NMS of its own can be held to more.
    if case.answer.chosen is not None:
        raise Mismatch(case.name, difference)


def above(chosen: Chosen, threshold: float) -> Chosen:
    return Chosen(*(part[chosen.scores > np.float32(threshold)] for part in chosen))


def _exact_above(scores: np.ndarray, found: Chosen, selection: Selection, candidates: int | None) -> float:
    """The score under which a form's stated caps may lose detections."""
    if candidates is None:
        return 0.0
    pool = scores.max(axis=1) if selection.best_class_only else scores.ravel()
    floor = float(np.partition(pool, -candidates)[-candidates]) if len(pool) > candidates else 0.0
    class_full = len(found.columns) and np.bincount(found.columns).max() >= selection.max_per_class
    return max(floor, float(found.scores.min())) if class_full else floor
