"""Holds an emitted detector to the original's answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.comparing import extras, row_by_row
from ..core.comparing.matching import judge, sure_above
from ..core.comparing.tolerances import COPIED, SAME
from ..core.errors import Refused
from ..core.spec import InputSpec, Selection
from ..core.steps.extras import Carried, rotated_of
from ..core.steps.gathering import Chosen
from ..core.steps.preprocess import window
from ..core.steps.selecting import Candidates
from ..detector.original import Answer
from ..detector.steps import Flow, meaning_of
from ..sources.lifted import Lifted
from . import blame

_REPORT = (
    "If the model was edited after its export, convert the unedited one; otherwise this is a fault in trtfit, and "
    "worth reporting."
)
_EXACT_FORM = (
    "The boxes and scores agree, but the NMS stage in the graph chooses others, as it can in a dense crowd or among "
    "equal scores. Convert with --nms none, which is exact, or leave that picture out of --images."
)


class Mismatch(Refused):
    def __init__(self, place: str, step: str | None, difference: str, way_out: str = _REPORT) -> None:
        where = f"{place}, at the {step} step" if step else place
        super().__init__(f"verification failed on {where}: {difference}. No bundle was written. {way_out}")


@dataclass(frozen=True)
class Case:
    """A picture, and what the result must make of it."""

    name: str
    picture: np.ndarray
    answer: Answer
    expected: Chosen

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.shape[1], self.picture.shape[0]


class Choice(NamedTuple):
    """What a graph's Select and Gather steps are to do."""

    selection: Selection
    cap: int | None = None  # they need only consider this many candidates
    window: Sequence[float] | None = None  # they may clip boxes to this


class Result(NamedTuple):
    """What they did for one picture."""

    found: Chosen
    rows: np.ndarray | None = None  # which Select picked, where it tells
    rotated: np.ndarray | None = None  # of every row, where those decided


def ask_original(lifted: Lifted, pictures: Mapping[str, np.ndarray], selection: Selection) -> list[Case]:
    own = lifted.detector.selection
    # A higher threshold only drops the weakest; after any other change the original's own NMS is no guide.
    comparable = selection.score_threshold >= own.score_threshold and selection[1:] == own[1:]
    choose = meaning_of(lifted.detector.selecting(selection).choosing)
    cases = []
    for (name, picture), answer in zip(pictures.items(), lifted.original.answer(list(pictures.values())), strict=True):
        if answer.chosen is not None and comparable:
            expected: Chosen | None = above(answer.chosen, selection.score_threshold)
        else:
            expected = choose(Flow(table=Candidates(answer.boxes, answer.scores), carried=answer.carried)).detections
        assert expected
        cases.append(Case(name, picture, answer, expected))
    return cases


def verify_selection(lifted: Lifted, cases: Sequence[Case], selection: Selection) -> None:
    """What the original itself lists must be a right choice by the selection that was read from it."""
    for case in cases:
        shown = window(lifted.detector.input, case.picture.shape[1], case.picture.shape[0])
        rotated = rotated_of(case.answer.carried)
        difference = judge(Candidates(*case.answer[:2]), case.expected, selection, SAME, shown, rotated=rotated)
        if difference is not None:
            raise Mismatch(case.name, blame.SELECT, f"among the original's own detections, {difference}")


def match_table(case: Case, given: Candidates, step_at_fault: Callable[[], str]) -> None:
    """Raises `Mismatch` unless the boxes and scores are the original's."""
    difference = row_by_row.before_nms((case.answer.boxes, case.answer.scores), given, SAME)
    if difference is not None:
        raise Mismatch(case.name, step_at_fault(), difference)


def match_extras(case: Case, given: Carried, spec: InputSpec) -> None:
    """Raises `Mismatch` unless every row's extras are the original's."""
    assert case.answer.carried
    difference = extras.before_nms(case.answer.carried, given, case.answer.boxes, spec, SAME)
    if difference is not None:
        raise Mismatch(case.name, f"{blame.NETWORK} or {blame.DECODE}", difference)


def match_choice(place: str, given: Candidates, result: Result, choice: Choice, made_up: bool = False) -> None:
    """Raises `Mismatch` unless the result is a right choice from those boxes and scores."""
    floor = sure_above(given.scores, choice.selection, choice.cap)
    difference = judge(given, result.found, choice.selection, COPIED, choice.window, floor, rotated=result.rotated)
    if difference is not None:
        way_out = _EXACT_FORM if choice.cap and not made_up else _REPORT
        raise Mismatch(place, blame.after_decode(given, result.found, result.rows), difference, way_out)


def above(chosen: Chosen, threshold: float) -> Chosen:
    return Chosen(*(part[chosen.scores > np.float32(threshold)] for part in chosen))
