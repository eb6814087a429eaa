"""Compares lists of detections."""

import numpy as np

from trtfit.core.masks import from_run_lengths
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


def assert_extras_alike(found, expected, pixels=1.0, angle=0.01, mask_iou=0.95, score=0.002, recut_iou=None, of_span=0):
    """`expected` are records as in `run --json`. Each is held to the detection that has its box.

    torchvision pastes a mask into whole pixels, so the least shift of its box can stretch it by one. `recut_iou` is the
    limit for a mask to which that has happened. Keypoints may be off by the share `of_span` of their own extent.
    """
    for record in expected:
        rivals = [one for one in found if one.class_id == record["class_id"]]
        one = min(
            rivals, key=lambda one: np.abs(np.subtract(one.box, record["box"])).sum() + abs(one.score - record["score"])
        )
        assert np.abs(np.subtract(one.box, record["box"])).max() <= pixels
        if "keypoints" in record:
            errors = np.abs(one.keypoints - record["keypoints"]).max(axis=0)
            span = np.ptp(record["keypoints"], axis=0)[:2].max()
            assert errors[:2].max() <= max(pixels, of_span * span) and (errors[2:] <= score).all(), errors
        if "rotated_box" in record:
            assert (np.abs(np.subtract(one.rotated_box, record["rotated_box"])) <= [pixels] * 4 + [angle]).all()
        if "mask" in record:
            mask = from_run_lengths(**record["mask"])
            recut = recut_iou and _pasted_into(one.box) != _pasted_into(record["box"])
            assert (mask & one.mask).sum() >= (recut_iou if recut else mask_iou) * (mask | one.mask).sum()


def _pasted_into(box):
    start, end = np.reshape(box, (2, 2))
    border = (end - start) / 28
    return np.r_[start - border, end + border].astype(int).tolist()


def clipped(records, width, height):
    """Some frameworks leave boxes that reach outside the picture, or lie outside it."""
    records = [dict(one, box=np.clip(one["box"], 0, [width, height] * 2)) for one in records]
    return [one for one in records if (one["box"][2:] > one["box"][:2]).all()]


def _plain(detections):
    records = [one if isinstance(one, dict) else one._asdict() for one in detections]
    return [(np.array(one["box"]), one["score"], one["class_id"]) for one in records]
