"""Holds a bundle to a framework's own detections, as the `reference.json` beside each real model records them."""

import json

import trtfit
from support.answers import assert_same
from trtfit.core.bundle import open_bundle


def assert_reproduces(bundle, reference, pictures, min_iou=0.99, score=0.002):
    """Same classes, none missing, none extra; ties at the threshold or at the cap aside."""
    recorded, selection = json.loads(reference.read_text()), open_bundle(bundle).manifest.selection
    threshold = max(recorded["score_threshold"], selection.score_threshold)
    detect = trtfit.load(bundle, backend="onnxruntime", threshold=threshold)
    for name, expected in recorded["images"].items():
        found = detect(pictures / name)
        floor = threshold if len(found) < selection.max_detections else found[-1].score
        assert_same(found, expected, min_iou, score, floor)
