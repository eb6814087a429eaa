"""Compares lists of detections."""

import numpy as np

from trtfit.core.steps.selecting import iou


def assert_same(found, expected, overlap=0.999, score=1e-4, threshold=None):
    """Each detection has its partner in the other list, but for those within `score` of `threshold`."""
    found, expected = _plain(found), _plain(expected)
    for ours, theirs in ((found, expected), (expected, found)):
        for box, its_score, class_id in ours:
            if threshold is None or its_score > threshold + score:
                rivals = [other for other, s, c in theirs if c == class_id and abs(s - its_score) <= score]
                assert any(iou(box, other) >= overlap for other in rivals), (box, its_score, class_id, theirs)
    assert threshold is not None or len(found) == len(expected)


def _plain(detections):
    records = [one if isinstance(one, dict) else one._asdict() for one in detections]
    return [(np.array(one["box"]), one["score"], one["class_id"]) for one in records]
