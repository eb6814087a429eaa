"""Detections with extras, their JSON, and masks as COCO's run lengths."""

import json
import pickle

import numpy as np
import pytest

from trtfit.core import masks
from trtfit.core.draw import draw
from trtfit.core.results import DetectionWithExtras, as_json, attach, to_arrays
from trtfit.core.spec import KEYPOINTS, MASKS, ROTATED, Detection, Extras

PIXELS = np.zeros((40, 70), bool)
PIXELS[16:34, 5:60] = np.random.RandomState(0).uniform(size=(18, 55)) < 0.7
EXTRAS = {
    KEYPOINTS: np.array([[[20, 33, 0.9], [50, 33, 0.1]]], np.float32),
    ROTATED: np.array([[35, 25, 20, 4, np.pi / 2]]),
    MASKS: [masks.cropped(PIXELS)],
}


def detection(kind):
    one = DetectionWithExtras((2.0, 11.0, 66.0, 38.0), 0.5, 3, "cat")
    attach([one], kind, EXTRAS[kind])
    return one


@pytest.mark.parametrize("kind, name", [(KEYPOINTS, "keypoints"), (ROTATED, "rotated_box"), (MASKS, "mask")])
def test_it_is_a_tuple_of_four_that_keeps_its_extra(kind, name):
    one = detection(kind)
    box, score, class_id, label = one
    assert isinstance(one, Detection) and one == Detection(box, score, class_id, label)
    assert [each for each in ("keypoints", "rotated_box", "mask") if getattr(one, each) is not None] == [name]
    for copy in (pickle.loads(pickle.dumps(one)), one._replace(label="dog")):
        np.testing.assert_array_equal(getattr(copy, name), getattr(one, name))
    assert list(json.loads(json.dumps(as_json(one)))) == ["box", "score", "class_id", "label", name]


@pytest.mark.parametrize("pixels", [PIXELS, ~PIXELS, PIXELS & False, PIXELS | True, np.eye(700, 900, dtype=bool)])
def test_run_lengths_are_cocos(pixels):
    written = masks.to_run_lengths(pixels)
    np.testing.assert_array_equal(masks.from_run_lengths(**written), pixels)
    np.testing.assert_array_equal(masks.cropped(pixels).paint(np.zeros(pixels.shape, bool)), pixels)
    theirs = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(pixels, np.uint8))
    assert written == {"size": list(theirs["size"]), "counts": theirs["counts"].decode()}


@pytest.mark.parametrize("counts", ["", "5", "~", "oooooooooooo0", "O7"])
def test_damaged_run_lengths_are_refused(counts):
    with pytest.raises(ValueError):
        masks.from_run_lengths((2, 3), counts)


def test_extras_are_drawn_where_they_are():
    black = np.zeros(PIXELS.shape + (3,), np.uint8)
    inked = {kind: draw(black, [detection(kind)]).any(axis=2) for kind in EXTRAS}
    np.testing.assert_array_equal(inked[MASKS][31:35, 5:60], PIXELS[31:35, 5:60])
    assert inked[KEYPOINTS][33, 20] and not inked[KEYPOINTS][31:35, 45:55].any()  # a faint point is left out
    assert inked[ROTATED][34, 35] and inked[ROTATED][32, 33] and not inked[ROTATED][32, :30].any()


def test_supervision_takes_them():
    pytest.importorskip("supervision")
    converted = to_arrays([detection(MASKS)], Extras(MASKS, 1), PIXELS.shape).to_supervision()
    assert converted.area.tolist() == [PIXELS.sum()] and converted["class_name"].tolist() == ["cat"]
    turned = to_arrays([detection(ROTATED)], Extras(ROTATED, 5), PIXELS.shape).to_supervision()
    np.testing.assert_allclose(turned.data["xyxyxyxy"][0], [[37, 15], [37, 35], [33, 35], [33, 15]], atol=1e-4)
