"""Says where two models' answers part. `convert` holds the graph to the original with it, and `build` the engine."""

from typing import Callable, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .nms import Chosen, iou
from .spec import Selection


class Tolerance(NamedTuple):
    score: float
    box: float  # of each edge, as a share of the box's side, which counts as at least SMALL_SIDE


SAME = Tolerance(score=0.002, box=0.002)  # the same arithmetic in another order
SMALL_SIDE = 0.05


def box_errors(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """For boxes [..., 4], broadcast, the largest move of an edge in the units of `Tolerance.box`."""
    sides = np.maximum(expected[..., 2:] - expected[..., :2], SMALL_SIDE)
    return (np.abs(expected - actual) / np.concatenate([sides, sides], axis=-1)).max(axis=-1)


def before_nms(
    expected: Tuple[np.ndarray, np.ndarray], actual: Tuple[np.ndarray, np.ndarray], tolerance: Tolerance
) -> Optional[str]:
    """Compares boxes [N, 4] and scores [N, C] row by row. None if they agree."""
    (boxes, scores), (new_boxes, new_scores) = expected, actual
    if (boxes.shape, scores.shape) != (new_boxes.shape, new_scores.shape):
        return "before NMS, there should be {} boxes and {} classes, not {} and {}".format(
            *scores.shape, *new_scores.shape
        )
    errors = np.abs(scores - new_scores)
    if not (errors <= tolerance.score).all():  # written so that NaN fails
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        return "the scores part before NMS: box {}, class column {} should score {:.4f}, not {:.4f}".format(
            row, column, float(scores[row, column]), float(new_scores[row, column])
        )
    finite = np.flatnonzero(np.isfinite(boxes).all(axis=1))
    errors = box_errors(boxes[finite], new_boxes[finite])
    if not (errors <= tolerance.box).all():
        row = finite[errors.argmax()]
        return "the scores agree but the boxes part before NMS: box {} should be {}, not {}".format(
            row, _show(boxes[row]), _show(new_boxes[row])
        )
    return None


def after_nms(
    expected: Chosen, actual: Chosen, selection: Selection, tolerance: Tolerance, window: Sequence[float] = (0, 0, 1, 1)
) -> Optional[str]:
    """Pairs up the detections in the picture's `window`. None if each has a partner, or lacks one through a tie."""
    if not np.isfinite(actual.scores).all():
        return "a detection's score is not a number"
    cut_off = _cut_off(expected, actual, selection, tolerance)
    (expected, whole_expected), (actual, whole_actual) = (_visible(side, window) for side in (expected, actual))
    alike = (
        (expected.columns[:, None] == actual.columns)
        & (np.abs(expected.scores[:, None] - actual.scores) <= tolerance.score)
        & (box_errors(expected.boxes[:, None], actual.boxes[None]) <= 2 * tolerance.box)
    )
    missing, extra = np.ones(len(expected.scores), bool), np.ones(len(actual.scores), bool)
    for row, partners in enumerate(alike):
        free = np.flatnonzero(partners & extra)
        if len(free):
            missing[row] = extra[free[0]] = False
    for word, ours, lone, theirs, their_lone in (
        ("missing", (expected, whole_expected), missing, (actual, whole_actual), extra),
        ("extra", (actual, whole_actual), extra, (expected, whole_expected), missing),
    ):
        for index in np.flatnonzero(lone):
            ones = [Chosen(*(part[index] for part in side)) for side in ours]
            # Some models suppress before they clip, and some after.
            tied = any(_tied(one, side, their_lone, selection, tolerance) for one, side in zip(ones, theirs))
            one = ones[0]
            if not (tied or cut_off(one) or (selection.best_class_only and _has_twin(one, ours[0], lone))):
                return "a detection is {}: class column {}, score {:.4f}, box {} ({} expected, {} found)".format(
                    word, one.columns, float(one.scores), _show(one.boxes), len(missing), len(extra)
                )
    return None


def _cut_off(first: Chosen, second: Chosen, selection: Selection, tolerance: Tolerance) -> Callable[[Chosen], bool]:
    """Tells whether a detection is as weak as the last of a list that is full, where both lists keep to the cap."""

    def below(score: float, lists: Sequence[np.ndarray], cap: int) -> bool:
        lasts = [scores.min() for scores in lists if len(scores) == cap]
        return max(map(len, lists)) == cap and bool(score <= max(lasts) + tolerance.score)

    def test(one: Chosen) -> bool:
        of_class = [side.scores[side.columns == one.columns] for side in (first, second)]
        whole = below(float(one.scores), [first.scores, second.scores], selection.max_detections)
        return whole or below(float(one.scores), of_class, selection.max_per_class)

    return test


def _visible(chosen: Chosen, window: Sequence[float]) -> Tuple[Chosen, Chosen]:
    """Clipped, and as they came. Models differ in whether they clip; users only ever see clipped detections."""
    boxes = np.clip(chosen.boxes, list(window[:2]) * 2, list(window[2:]) * 2)
    shown = ~(boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    whole = Chosen(*(part[shown] for part in chosen))
    return whole._replace(boxes=boxes[shown]), whole


def _has_twin(one: Chosen, own: Chosen, lone: np.ndarray) -> bool:
    """A plugin gives a box under each of its best classes where those are exactly level, as saturated scores are."""
    twins = (own.scores == one.scores) & (own.boxes == one.boxes).all(axis=1) & (own.columns != one.columns)
    return bool((twins & ~lone).any())


def _tied(one: Chosen, others: Chosen, lone: np.ndarray, selection: Selection, tolerance: Tolerance) -> bool:
    """Whether rounding alone can explain that `others` lacks the detection `one`."""
    if abs(one.scores - selection.score_threshold) <= tolerance.score:
        return True
    same_class = others.columns == one.columns
    overlaps = iou(one.boxes, others.boxes)
    level = np.abs(others.scores - one.scores) <= tolerance.score
    if selection.best_class_only and (lone & level & (overlaps > 1 - 8 * tolerance.box)).any():
        return True  # the same box, with two classes level
    if selection.iou_threshold is None:
        return False
    margin = 4 * tolerance.box
    suppressors = (same_class | selection.class_agnostic) & (others.scores >= one.scores - tolerance.score)
    suppressors &= overlaps > selection.iou_threshold - margin
    # Its suppressor is on the line, or is itself without a partner and has to be explained in its turn.
    return bool((suppressors & ((overlaps < selection.iou_threshold + margin) | lone)).any())


def _show(box: np.ndarray) -> str:
    return "[{:.4f}, {:.4f}, {:.4f}, {:.4f}]".format(*box)
