"""Which differences between two lists of detections a tie excuses."""

import numpy as np

from trtfit.board.compare import SAME, after_nms
from trtfit.board.nms import Chosen
from trtfit.board.spec import Selection

BEST_CLASS = Selection(0.25, 0.7, best_class_only=True)
BOX = (0.1, 0.1, 0.5, 0.5)


def chosen(*rows):
    boxes, scores, columns = zip(*rows)
    return Chosen(np.array(boxes, np.float32), np.array(scores, np.float32), np.array(columns))


def test_a_box_may_come_twice_only_with_exactly_level_classes():
    expected = chosen((BOX, 1, 0))
    assert after_nms(expected, chosen((BOX, 1, 0), (BOX, 1, 1)), BEST_CLASS, SAME) is None
    assert "extra" in after_nms(expected, chosen((BOX, 1, 0), (BOX, 0.999, 1)), BEST_CLASS, SAME)
    assert "extra" in after_nms(expected, chosen((BOX, 1, 0), (BOX, 1, 1)), Selection(0.25, 0.7), SAME)
    far = (0.6, 0.6, 0.9, 0.9)
    assert "extra" in after_nms(expected, chosen((BOX, 1, 0), (far, 1, 0), (far, 1, 1)), BEST_CLASS, SAME)


def test_level_rivals_may_swap_though_they_overlap_little_within_the_picture():
    first, second = (0.1, 0.95, 0.5, 1.5), (0.1, 0.99, 0.5, 1.5)
    assert after_nms(chosen((first, 1, 0)), chosen((second, 1, 0)), BEST_CLASS, SAME) is None
    assert after_nms(chosen((first, 1, 0)), chosen((second, 0.9, 0)), BEST_CLASS, SAME)
