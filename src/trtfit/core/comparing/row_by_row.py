"""Says where two answers part before NMS, row by row."""

from typing import Any, Optional, Tuple

import numpy as np

from .matching import show_box
from .tolerances import Tolerance

_ONE_SIDE = Tolerance(0, 1)


def edge_errors(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """For boxes [..., 4], the largest move of an edge in the units of `Tolerance.box`. NaN counts as infinite."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = (np.abs(expected - actual) / _ONE_SIDE.for_edges(expected)).max(axis=-1)
    return np.where(np.isfinite(expected).all(axis=-1), np.where(np.isnan(errors), np.inf, errors), 0)


def before_nms(
    expected: Tuple[np.ndarray, np.ndarray], actual: Tuple[np.ndarray, np.ndarray], tolerance: Tolerance
) -> Optional[str]:
    """Compares boxes [N, 4] and scores [N, C]. None if they agree."""
    (boxes, scores), (new_boxes, new_scores) = expected, actual
    if (boxes.shape, scores.shape) != (new_boxes.shape, new_scores.shape):
        return "before NMS, there should be {} boxes and {} classes, not {} and {}".format(
            *scores.shape, *new_scores.shape
        )
    errors = np.abs(scores - new_scores) / tolerance.for_scores(scores, new_scores)
    if not (errors <= 1).all():  # written so that NaN fails
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        return score_parts(int(row), int(column), scores[row, column], new_scores[row, column])
    errors = edge_errors(boxes, new_boxes)
    if errors.max() > tolerance.box:
        worst = int(errors.argmax())
        return box_parts(worst, boxes[worst], new_boxes[worst])
    return None


def score_parts(row: int, column: int, expected: Any, actual: Any) -> str:
    return "the scores part before NMS: box {}, class column {} should score {:.4g}, not {:.4g}".format(
        row, column, float(expected), float(actual)
    )


def box_parts(row: int, expected: np.ndarray, actual: np.ndarray) -> str:
    return "the boxes part before NMS: box {} should be {}, not {}".format(row, show_box(expected), show_box(actual))
