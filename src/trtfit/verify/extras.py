"""Holds the way from a table with extras to a user's detections to what it should give, on made-up objects."""

import numpy as np

from ..core.comparing import scenes
from ..core.comparing.extras import InPicture
from ..core.comparing.tolerances import COPIED
from ..core.spec import Detection
from ..core.steps.extras import Carried, rotated_of
from ..core.steps.gathering import Chosen, to_detections
from ..core.steps.preprocess import to_picture
from ..core.steps.selecting import Candidates
from ..detector import Detector
from ..detector.steps import Flow, meaning_of
from . import blame
from .detections import Choice, Mismatch, Result, match_choice

_SIZES = ((431, 287), (97, 211), (53, 29))  # wide and tall, with padding that is no whole number of cells
_MOST_ROWS = 400


def verify_extras(detector: Detector) -> None:
    layout, spec, selection, part = detector.extras, detector.input, detector.selection, detector.head.prototypes
    if layout is None:
        return
    random, choose = np.random.default_rng(0), meaning_of(detector.choosing)
    rows, classes = min(detector.head.rows, _MOST_ROWS), len(detector.classes.ids)
    for number, (boxes, scores) in enumerate(scenes.batches(selection, classes, rows, scenes.ROTATED_HEAP, 1)):
        table, carried = scenes.with_extras(
            random,
            Candidates(boxes[0], scores[0]),
            layout,
            part.shape[1:] if part else (),
            spec,
            selection.iou_threshold,
        )
        flow = choose(Flow(table=table, carried=carried))
        assert flow.detections and flow.picks
        result = Result(flow.detections, flow.picks.rows, rotated_of(carried))
        match_choice("made-up boxes with extras", table, result, Choice(selection), made_up=True)
        size = _SIZES[number % len(_SIZES)]
        found = to_detections(flow.detections, spec, detector.classes, *size, flow.carried)
        pixels = to_picture(spec, flow.detections.boxes, *size)
        picked = flow.picks.rows[(pixels[:, 2:] > pixels[:, :2]).all(axis=1)]
        if difference := InPicture(carried, spec, size, COPIED).difference(found, list(picked[:, None])):
            raise Mismatch(f"made-up {layout.kind}", blame.GATHER, difference)


def detections_of(
    detector: Detector, table: Candidates, carried: Carried | None, chosen: Chosen, size: tuple[int, int]
) -> list[Detection]:
    """`chosen` from that table as a user gets them, each with the extras of the row that is most like it."""
    if carried:
        unlike = [
            np.abs(table.boxes - box).max(axis=1) + np.abs(table.scores[:, column] - score)
            for box, score, column in zip(*chosen, strict=True)
        ]
        carried = carried.of(np.array([np.nanargmin(each) for each in unlike], int))
    return to_detections(chosen, detector.input, detector.classes, *size, carried)
