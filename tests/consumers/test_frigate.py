"""Frigate's ONNX detector, in the real ONNX Runtime that it uses."""

import subprocess
from pathlib import PurePath

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from support import heads, sample
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit.core.bundle import open_bundle


def read_config(bundle):
    return yaml.safe_load((bundle / "frigate.yml").read_text("utf-8"))


def model_block(bundle):
    config = read_config(bundle)
    assert [detector["type"] for detector in config["detectors"].values()] == ["onnx"]
    return config["model"]


def read_labels(bundle):
    lines = (bundle / PurePath(model_block(bundle)["labelmap_path"]).name).read_text("utf-8").splitlines()
    if lines[0].split(" ")[0].isdigit():
        return {int(number): label.strip() for number, label in (line.split(" ", 1) for line in lines)}
    return dict(enumerate(lines))


def test_frigate_sees_what_the_original_sees(subject, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target="jetpack-6.2", consumer="frigate")
    model, labels = model_block(bundle), read_labels(bundle)
    assert (model["model_type"], model["input_pixel_format"]) == ("yolonas", "rgb")
    assert "--precision" not in " ".join(open_bundle(bundle).manifest.commands)
    tensor = cv2.resize(subject.picture, (model["width"], model["height"]), interpolation=cv2.INTER_LINEAR)[None]
    tensor = tensor.transpose(0, 3, 1, 2) if model["input_tensor"] == "nchw" else tensor
    tensor = tensor.astype(np.float32) / {"float": 255, "float_denorm": 1}[model["input_dtype"]]
    session = onnxruntime.InferenceSession(bundle / PurePath(model["path"]).name)

    found, rows = [], session.run(None, {session.get_inputs()[0].name: tensor})[0]
    for _, *box, score, class_id in rows[:20]:
        if class_id < 0:
            break
        to_picture = np.divide(subject.picture.shape[1::-1], (model["width"], model["height"]))
        if labels[int(class_id)] in read_config(bundle).get("objects", {"track": ["person"]})["track"]:
            found.append((np.array(box) * np.tile(to_picture, 2), score, labels[int(class_id)]))
    scores = [score for _, score, _ in found]
    assert scores == sorted(scores, reverse=True) and scores[-1] > 0.25  # it stops at the first weak one
    assert_sees_what_the_original_sees(found, subject)


def test_labels_stay_text(convert_with_labels):
    labels = AWKWARD_LABELS[::-1]  # the first starts with a number
    bundle = convert_with_labels("frigate", labels)
    assert read_labels(bundle) == dict(enumerate(labels))
    assert read_config(bundle)["objects"]["track"] == labels
    assert "attributes_map" not in model_block(bundle)


def test_a_face_with_no_person_is_an_object_and_numbers_stay_text(convert_with_labels):
    bundle = convert_with_labels("frigate", ["face", "1e3", "null"])
    assert model_block(bundle)["attributes_map"] == {}
    assert '- "1e3"\n    - "null"\n' in (bundle / "frigate.yml").read_text("utf-8")  # YAML 1.2 would read 1000.0


@pytest.mark.parametrize(
    ("target", "precision", "device", "warning"),
    [
        ("jetpack-6.2", "fp16", "Tensorrt", "--precision fp16 does nothing there"),
        ("trt-11", "fp16", None, "--precision fp16 keeps it off TensorRT"),  # where FP16 is written into the graph
    ],
)
@pytest.mark.slow(keep=1)
def test_the_device_and_what_precision_does(target, precision, device, warning, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "b", target=target, consumer="frigate", precision=precision)
    assert read_config(bundle)["detectors"]["onnx"].get("device") == device
    assert warning in open_bundle(bundle).manifest.commands[0]


@pytest.fixture(scope="module")
def recent_export(tmp_path_factory):
    """In an opset that its target takes, and no ONNX Runtime in Frigate's images for Jetsons."""
    folder = tmp_path_factory.mktemp("recent")
    heads.yolov8(opset=22).save(folder / "model.onnx")
    options = {"target": "jetpack-7.2", "consumer": "frigate", "score_threshold": 0.01}
    return trtfit.convert(folder / "model.onnx", folder / "bundle", **options) / "model.onnx"


def test_the_opset_is_one_that_its_runtime_takes(recent_export):
    model = onnx.load(recent_export)
    assert ([(each.domain, each.version) for each in model.opset_import], model.ir_version) == ([("", 17)], 8)


def test_its_oldest_runtime_gives_the_same_rows(recent_export, consumer_python, tmp_path):
    session = onnxruntime.InferenceSession(recent_export)
    picture = np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)
    np.save(tmp_path / "picture.npy", picture)
    code = """
import sys, numpy, onnxruntime
assert onnxruntime.__version__ == "1.15.1"
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
numpy.save("rows.npy", session.run(None, {"picture": numpy.load("picture.npy")})[0])
"""
    subprocess.run([consumer_python, "-c", code, recent_export], cwd=tmp_path, check=True)
    (expected,) = session.run(None, {"picture": picture})
    assert expected[0, 6] >= 0
    np.testing.assert_allclose(np.load(tmp_path / "rows.npy"), expected, atol=0.01)
