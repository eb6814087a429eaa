"""The Select step: greedy non-maximum suppression. It is the fallback, and the reference for every other form."""

from typing import List, NamedTuple

import numpy as np

from ..spec import Selection


class Candidates(NamedTuple):
    """One picture's answer before NMS."""

    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N, C]


class Picks(NamedTuple):
    """What Select gives: where in the table each detection is, best first."""

    rows: np.ndarray  # [n]
    columns: np.ndarray  # [n] of the scores


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes [..., 4], broadcast. An empty box overlaps nothing."""
    with np.errstate(over="ignore", invalid="ignore"):  # a decoder's exp() can make a box infinite
        sides = np.maximum(np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2]), 0)
        shared = sides[..., 0] * sides[..., 1]
        return shared / np.maximum(_area(first) + _area(second) - shared, 1e-30)


def select(boxes: np.ndarray, scores: np.ndarray, selection: Selection) -> Picks:
    """Chooses from boxes [N, 4] and scores [N, C]. Ties go to the earlier box, then the earlier class."""
    threshold = np.float32(selection.score_threshold)
    if selection.best_class_only:
        rows = np.flatnonzero(scores.max(axis=1) > threshold)
        columns = scores[rows].argmax(axis=1)
    else:
        rows, columns = np.nonzero(scores > threshold)
    order = np.argsort(-scores[rows, columns], kind="mergesort")
    rows, columns = rows[order], columns[order]
    kept = _suppress(boxes[rows], columns, selection)
    return Picks(rows[kept], columns[kept])


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def _suppress(boxes: np.ndarray, columns: np.ndarray, selection: Selection) -> np.ndarray:
    """Positions of the survivors among candidates that are sorted by score."""
    kept: List[int] = []
    alive = np.arange(len(boxes))
    while len(alive) and len(kept) < selection.max_detections:
        best, alive = alive[0], alive[1:]
        kept.append(best)
        same_class = columns[alive] == columns[best]
        dropped = same_class & (np.count_nonzero(columns[kept] == columns[best]) >= selection.max_per_class)
        if selection.iou_threshold is not None:
            overlapping = iou(boxes[best], boxes[alive]) > np.float32(selection.iou_threshold)
            dropped |= overlapping & (same_class | selection.class_agnostic)
        alive = alive[~dropped]
    return np.array(kept, int)
