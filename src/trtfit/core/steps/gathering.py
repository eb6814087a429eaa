"""The Gather step: from the rows that were picked to detections, and on to the picture's pixels."""

from typing import Any, List, NamedTuple, Optional

import numpy as np

from ..results import DetectionWithExtras, attach
from ..spec import Classes, Detection, InputSpec, Selection
from .extras import Carried, in_picture
from .preprocess import to_picture
from .selecting import Picks, select


class Chosen(NamedTuple):
    """One picture's detections as the network sees them, best first."""

    boxes: np.ndarray  # [n, 4] x1, y1, x2, y2 in fractions of the network's input
    scores: np.ndarray  # [n]
    columns: np.ndarray  # [n] score columns


def gather(boxes: np.ndarray, scores: np.ndarray, picks: Picks) -> Chosen:
    return Chosen(boxes[picks.rows], scores[picks.rows, picks.columns], picks.columns)


def choose(boxes: np.ndarray, scores: np.ndarray, selection: Selection) -> Chosen:
    """Select, then Gather."""
    return gather(boxes, scores, select(boxes, scores, selection))


def to_detections(
    chosen: Chosen, spec: InputSpec, classes: Classes, width: int, height: int, carried: Optional[Carried] = None
) -> List[Detection]:
    """Maps to the picture, and drops boxes that lie wholly outside it. `carried` has a row for each of `chosen`."""
    boxes = to_picture(spec, chosen.boxes, width, height).tolist()
    kind: Any = DetectionWithExtras if carried else Detection
    found = [
        kind((x1, y1, x2, y2), score, classes.ids[column], classes.names[column])
        for (x1, y1, x2, y2), score, column in zip(boxes, chosen.scores.tolist(), chosen.columns.tolist())
        if x2 > x1 and y2 > y1
    ]
    if carried:
        inside = carried.of(np.array([box[0] < box[2] and box[1] < box[3] for box in boxes], bool))
        attach(found, carried.layout.kind, in_picture(inside, [one.box for one in found], spec, width, height))
    return found
