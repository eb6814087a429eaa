"""Holds a bundle to a framework's own detections, as the `reference.json` beside each real model records them."""

import json

import trtfit
from support.answers import assert_extras_alike, assert_same, clipped
from trtfit.core.bundle import open_bundle
from trtfit.core.pictures import read_picture


def assert_reproduces(bundle, reference, pictures, min_iou=0.99, score=0.002):
    """Same classes, none missing, none extra; ties at the threshold or at the cap aside."""
    recorded, selection = json.loads(reference.read_text()), open_bundle(bundle).manifest.selection
    threshold = max(recorded["score_threshold"], selection.score_threshold)
    detect = trtfit.load(bundle, backend="onnxruntime", threshold=threshold)
    for name, expected in recorded["images"].items():
        found = detect(pictures / name)
        floor = threshold if len(found) < selection.max_detections else found[-1].score
        assert_same(found, expected, min_iou, score, floor)


def assert_matches(bundle, folder):
    """Scores within 0.002, boxes and keypoints within a pixel, angles within 0.01, and masks at an IoU of 0.95."""
    recorded, detect = json.loads((folder / "reference.json").read_text()), trtfit.load(bundle, backend="onnxruntime")
    for name, expected in recorded["images"].items():
        pixels = read_picture(folder / name)
        found, expected = detect(pixels, threshold=recorded["score_threshold"]), clipped(expected, *pixels.shape[1::-1])
        assert_same(found, expected, 0.99, 0.002)
        assert_extras_alike(found, expected)
