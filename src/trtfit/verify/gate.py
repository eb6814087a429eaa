"""Measures what a lower precision loses of FP32's detections. It needs no labels."""

from collections.abc import Sequence

import numpy as np

from ..board.nms import Chosen, iou, select
from ..board.spec import Selection

Candidates = tuple[np.ndarray, np.ndarray]  # one picture's boxes and scores before NMS
MIN_IOU = 0.7


def loss(exact: Sequence[Candidates], rough: Sequence[Candidates], selection: Selection) -> float | None:
    """The percentage of both models' detections, weighted by score, that the other model does not share.

    A detection is shared if the other has a box of that class with IoU 0.7 and half the score, before NMS, so that
    neither a tie in NMS nor a score at the threshold counts as a loss. None if FP32 detects nothing.
    """
    lost = total = 0.0
    anything = False
    for first, second in zip(exact, rough, strict=True):
        for own, other in ((first, second), (second, first)):
            found = select(*own, selection)
            anything |= own is first and len(found.scores) > 0
            total += float(found.scores.sum())
            lost += float(found.scores[~_shared(found, *other)].sum())
    return 100 * lost / total if anything else None


def _shared(found: Chosen, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.array(
        [
            (iou(box, boxes[scores[:, column] >= score / 2]) >= MIN_IOU).any()
            for box, score, column in zip(*found, strict=True)
        ],
        bool,
    )
