"""What the consumers' tests have in common."""

import numpy as np

from trtfit.core.steps.selecting import iou

AWKWARD_LABELS = ['no "entry" & <b>', "nine-byte tail", "7 円 $(x) #{{y}}"]


def assert_sees_what_the_original_sees(found, subject, overlap=0.8, sure=0.5):
    """`found` holds (box, score, label). A consumer resizes its own way, so only sure detections must carry over."""
    expected = [
        (each["box"], each["score"], subject.names[each["class_id"] - subject.first_id]) for each in subject.expected
    ]
    assert any(score > sure for _, score, _ in expected)
    for ours, theirs in ((expected, found), (found, expected)):
        for box, score, label in ours:
            partners = [iou(np.array(box), np.array(other)) for other, _, its in theirs if its == label]
            assert score <= sure or max(partners, default=0) >= overlap, (box, score, label, theirs)
