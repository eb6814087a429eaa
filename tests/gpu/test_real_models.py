"""Trained models on real TensorRT, against their own framework's answers."""

import itertools
import json
import subprocess
import sys

import pytest
from support.answers import assert_extras_alike, assert_same, clipped
from support.families import FAMILIES, OWN_EXPORTS, WITH_EXTRAS

from trtfit.board.api import build, load
from trtfit.board.building import ensure_engine
from trtfit.core.bundle import open_bundle
from trtfit.core.pictures import read_picture

TOLERANCE = {"fp32": {"overlap": 0.99, "score": 0.002}, "fp16": {"overlap": 0.97, "score": 0.01}}
PEDESTRIANS = [
    pytest.param(precision, marks=pytest.mark.engine("pedestrian-" + form, precision), id=form + "-" + precision)
    for precision in TOLERANCE
    for form in ("none", "efficient", "batched", "plain", "old")  # the last is made for TensorRT 7.1
]
PROVED = [(name, precision) for name in ("pedestrian-none", "fastest", "yolov5") for precision in TOLERANCE]
PROVED += [("fastest-quantised", "int8"), ("yolox", "fp32"), ("ultraface", "fp32")]
MATCHED = [(name, "fp32") for name in FAMILIES] + [(name, "fp16") for name in ("fasterrcnn", "retinanet", "centernet")]
ONLY_PICTURES = {"inception": ["photos/dog.jpg"]}  # its bundle is made for one shape


def engines(keys):
    return [pytest.param(key, marks=pytest.mark.engine(*key), id="-".join(key)) for key in keys]


def assert_proved(bundle, precision, margin=1):
    record = json.loads(build(bundle, precision=precision).with_suffix(".json").read_text())
    print("margin", record["margin"])
    assert (record["unproved"], record["path"]) == (None, "graph") and record["margin"] >= margin
    opened = open_bundle(bundle)
    assert bool(ensure_engine(opened, precision).fused) == bool(opened.manifest.fusion)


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


@pytest.mark.parametrize("key", engines(MATCHED))
def test_each_family_is_proved_and_gives_its_frameworks_detections(shared, built, key):
    name, precision = key
    assert_proved(built, precision)
    folder = (shared / "models" / FAMILIES[name]).parent
    recorded = json.loads(max(folder.glob("reference*.json")).read_text())  # YOLOv3's second is scored as we do
    selection = open_bundle(built).manifest.selection
    threshold = max(recorded["score_threshold"], selection.score_threshold)
    detect = load(built, backend="tensorrt", precision=precision, threshold=threshold)
    # Random weights amplify the least difference in resizing, and a probe needs none.
    for picture in ["probe.png"] if "probe.png" in recorded["images"] else ONLY_PICTURES.get(name, recorded["images"]):
        path = folder / picture if picture == "probe.png" else (built.parent / picture).with_suffix(".png")
        pixels, expected = read_picture(path), recorded["images"][picture]
        found = detect(pixels)
        print(picture, len(found), len(expected), json.dumps([[*one.box, one.score, one.class_id] for one in found]))
        assert found
        floor = threshold if len(found) < selection.max_detections else found[-1].score
        assert_same(found, clipped(expected, *pixels.shape[1::-1]), threshold=floor, **TOLERANCE[precision])


@pytest.mark.parametrize("key", engines(itertools.product(WITH_EXTRAS, TOLERANCE)))
def test_extras_are_proved_and_are_their_frameworks(shared, built, key):
    assert_proved(built, key[1])
    folder = (shared / "models" / FAMILIES[key[0]]).parent
    detect = load(built, backend="tensorrt", precision=key[1])
    limits = {} if key[1] == "fp32" else {"pixels": 3, "angle": 0.03, "mask_iou": 0.95, "score": 0.03}
    if key == ("pose", "fp16"):  # TensorRT's FP16 engine of the export itself moves a point by 1.2% of its figure
        limits.update(pixels=1, of_span=0.02)
    if key == ("maskrcnn", "fp16"):
        limits.update(pixels=1, recut_iou=0.9)
    for picture, expected in reference(shared, folder.name).items():
        pixels = read_picture(folder / picture)
        clear = [one for one in clipped(expected, *pixels.shape[1::-1]) if key[1] == "fp32" or one["score"] > 0.5]
        assert clear
        assert_extras_alike(detect(pixels), clear, **limits)


@pytest.mark.parametrize("key", engines(PROVED))
def test_models_are_proved_with_room_to_spare(built, key):
    assert_proved(built, key[1], margin=1.2)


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


@pytest.mark.parametrize("key", engines((name, "fp32") for name in OWN_EXPORTS))
def test_the_stored_exports_give_their_frameworks_detections_and_extras(built, key):
    assert_proved(built, "fp32")
    folder = built.parent / "zoo" / key[0]
    pixels, expected = read_picture(folder / "probe.png"), json.loads((folder / "reference.json").read_text())
    found = load(built, backend="tensorrt", threshold=0.3)(pixels)
    expected = clipped(expected["images"]["probe.png"], *pixels.shape[1::-1])
    assert_same(found, expected, **TOLERANCE["fp32"])
    assert_extras_alike(found, expected)
