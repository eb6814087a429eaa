"""Holds detections to a framework's own, as the `reference.json` beside each real model records them."""

import json

import numpy as np

import trtfit
from trtfit.board.bundle import open_bundle
from trtfit.board.nms import iou


def assert_reproduces(bundle, reference, pictures, min_iou=0.99, score=0.002):
    """Same classes, none missing, none extra; ties at the threshold or at the cap aside."""
    recorded = json.loads(reference.read_text())
    selection = open_bundle(bundle).manifest.selection
    threshold = max(recorded["score_threshold"], selection.score_threshold)
    detect = trtfit.load(bundle, backend="onnxruntime", threshold=threshold)
    for name, expected in recorded["images"].items():
        found = detect(pictures / name)
        floor = threshold if len(found) < selection.max_detections else found[-1].score
        for wanted in expected:
            partners = [
                each
                for each in found
                if each.class_id == wanted["class_id"]
                and abs(each.score - wanted["score"]) <= score
                and iou(np.array(each.box), np.array(wanted["box"])) >= min_iou
            ]
            assert partners or wanted["score"] <= floor + score, f"{name}: missing {wanted}"
            if partners:
                found.remove(partners[0])
        assert not [each for each in found if each.score > floor + score], f"{name}: extra detections"
