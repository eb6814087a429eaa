"""Holds an emitted detector to the original's answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.comparing import row_by_row
from ..core.comparing.matching import judge, sure_above
from ..core.comparing.tolerances import COPIED, SAME
from ..core.errors import Refused
from ..core.spec import Selection
from ..core.steps.gathering import Chosen, choose
from ..core.steps.preprocess import window
from ..core.steps.selecting import Candidates
from ..detector import Answer
from ..sources.lifted import Lifted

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
            else choose(answer.boxes, answer.scores, selection),
        )
        for (name, picture), answer in zip(pictures.items(), answers, strict=True)
    ]


def verify_selection(lifted: Lifted, cases: Sequence[Case], selection: Selection) -> None:
    """What the original itself lists must be a right choice by the selection that was read from it."""
    for case in cases:
        shown = window(lifted.detector.input, case.picture.shape[1], case.picture.shape[0])
        difference = judge(Candidates(*case.answer[:2]), case.expected, selection, SAME, shown)
        if difference is not None:
            raise Mismatch(case.name, f"among the original's own detections, {difference}")


def match(
    case: Case, given: Candidates, found: Chosen, selection: Selection, cap: int | None, clipped: Sequence[float] | None
) -> None:
    """Raises `Mismatch` unless the boxes and scores are the original's, and `found` is a right choice from them."""
    difference = row_by_row.before_nms((case.answer.boxes, case.answer.scores), given, SAME)
    if difference is not None:
        raise Mismatch(case.name, difference)
    difference = judge(given, found, selection, COPIED, clipped, sure_above(given.scores, selection, cap))
    if difference is not None:
        raise Mismatch(case.name, difference, _EXACT_FORM if cap else _REPORT)


def above(chosen: Chosen, threshold: float) -> Chosen:
    return Chosen(*(part[chosen.scores > np.float32(threshold)] for part in chosen))
