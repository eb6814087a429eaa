"""Trained models on real TensorRT, against their own framework's answers."""

import json
import subprocess
import sys

import pytest
from support.answers import assert_same

from trtfit.board.api import load
from trtfit.board.building import ensure_engine
from trtfit.board.bundle import open_bundle
from trtfit.board.pictures import read_picture

TOLERANCE = {"fp32": {"overlap": 0.99, "score": 0.002}, "fp16": {"overlap": 0.97, "score": 0.01}}
PEDESTRIANS = [
    pytest.param(precision, marks=pytest.mark.engine("pedestrian-" + form, precision), id=form + "-" + precision)
    for precision in TOLERANCE
    for form in ("none", "efficient", "batched", "plain", "old")  # the last is made for TensorRT 7.1
]


def reference(shared, model):
    return json.loads((shared / "models" / model / "reference.json").read_text())["images"]


@pytest.mark.parametrize("precision", PEDESTRIANS)
def test_the_bundle_alone_finds_the_pedestrian_as_tensorflow_does(shared, built, precision):
    expected, bundle = reference(shared, "tf1_trained_ssdlite_pedestrian"), open_bundle(built)
    assert ensure_engine(bundle, precision).variant.nms == bundle.manifest.nms, "the build fell back"
    command = [sys.executable, str(built / "trtfit.pyz"), "run", str(built), "--json", "--threshold", "0.3"]
    command += ["--backend", "tensorrt", "--precision", precision] + list(expected)
    result = subprocess.run(command, cwd=str(shared), stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")
    assert (result.returncode, result.stderr) == (0, "")  # no word of a slower path
    found = {line["image"]: line["detections"] for line in map(json.loads, result.stdout.splitlines())}
    print(found["photos/person.jpg"])
    assert len(found["photos/person.jpg"]) == 1
    for name in expected:
        assert_same(found[name], expected[name], **TOLERANCE[precision])


@pytest.mark.engine("fastest", "fp16")
def test_yolo_fastest_finds_the_dog_the_bicycle_and_the_car(shared, built):
    found = load(built, backend="tensorrt", precision="fp16", threshold=0.3)(shared / "photos/dog.jpg")
    print(found)
    assert {"dog", "bicycle", "car"} <= {detection.label for detection in found}
    expected = reference(shared, "darknet_yolo_fastest_1.1")["photos/dog.jpg"]
    assert_same(found, expected, overlap=0.95, score=0.03, threshold=0.3)


@pytest.mark.engine("yolov4", "fp32")
def test_each_picture_of_a_dynamic_batch_gets_the_answer_that_it_gets_alone(shared, built):
    photos = [read_picture(path) for path in sorted((shared / "photos").glob("*.jpg"))]
    photos += [photo[:, ::-1] for photo in photos] + [photos[0][::-1]]  # a batch of 8, then one of 3
    detector = load(built, backend="tensorrt", precision="fp32")
    alone = [detector(photo) for photo in photos]
    print(list(map(len, alone)))
    assert len({tuple(found) for found in alone}) > 5
    for together in (detector.batch(photos), list(detector.stream(photos))):
        assert len(together) == len(alone)
        for found, expected in zip(together, alone):
            assert_same(found, expected)
