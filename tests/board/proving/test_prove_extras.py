"""The proof of engines with keypoints, rotated boxes and masks."""

import numpy as np
import pytest
from support.toy_extras import LAYOUTS, proof

from trtfit.core.spec import KEYPOINTS, MASKS, ROTATED


def second_picture(change):
    return lambda data: np.concatenate([data[:1], change(data[1:])])


FAULTS = {
    "swapped keypoints": (KEYPOINTS, "extras", lambda points: points[..., [3, 4, 5, 0, 1, 2, 6, 7, 8]]),
    "x for y": (KEYPOINTS, "extras", lambda points: points[..., [1, 0, 2, 4, 3, 5, 7, 6, 8]]),
    "halved confidences": (KEYPOINTS, "extras", lambda points: points * ([1, 1, 0.5] * 3)),
    "keypoints that are no numbers": (KEYPOINTS, "extras", lambda points: points * np.nan),
    "a turned angle": (ROTATED, "extras", lambda boxes: boxes + [0, 0, 0, 0, 0.3]),
    "a mirrored angle": (ROTATED, "extras", lambda boxes: boxes * [1, 1, 1, 1, -1]),
    "width for height": (ROTATED, "extras", lambda boxes: boxes[..., [0, 1, 3, 2, 4]]),
    "a neighbour's mask": (MASKS, "extras", lambda weights: np.roll(weights, 1, axis=1)),
    "transposed prototypes": (MASKS, "prototypes", lambda maps: maps.transpose(0, 1, 3, 2)),
    "another picture's prototypes": (MASKS, "prototypes", lambda maps: maps[[0] * len(maps)]),
    "a second picture's weights": (MASKS, "extras", second_picture(np.negative)),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_right_engine_is_proved_on_the_fastest_path(monkeypatch, tmp_path, kind):
    verdict = proof(monkeypatch, tmp_path, kind, "fp16", {"extras": lambda numbers: numbers.astype(np.float16)})
    assert (verdict.wrong, verdict.unproved, verdict.slower, verdict.path) == (None, None, None, "graph")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_one_is_not(monkeypatch, tmp_path, name, precision):
    kind, role, fault = FAULTS[name]
    assert "the {} part".format(kind) in proof(monkeypatch, tmp_path, kind, precision, {role: fault}).wrong


@pytest.mark.parametrize(
    "kind, alike, unseen",
    [
        (KEYPOINTS, lambda points: np.tile(points[..., :3], 3), "its keypoints swapped"),
        (MASKS, np.ones_like, "another box's mask"),
    ],
)
@pytest.mark.slow(keep=1)
def test_a_probe_that_would_not_show_a_fault_proves_nothing(monkeypatch, tmp_path, kind, alike, unseen):
    verdict = proof(monkeypatch, tmp_path, kind, in_original={"extras": alike})
    assert verdict.wrong is None and unseen in verdict.unproved


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.slow
def test_a_probe_with_no_detection_proves_too(monkeypatch, tmp_path, kind):
    verdict = proof(monkeypatch, tmp_path, kind, in_original={"scores": lambda scores: scores / 10})
    assert (verdict.wrong, verdict.unproved, verdict.path) == (None, None, "graph")
