"""Frigate's ONNX detector, in the real ONNX Runtime that it uses."""

from pathlib import PurePath

import cv2
import numpy as np
import onnxruntime
import yaml
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit


def model_block(bundle):
    config = yaml.safe_load((bundle / "frigate.yml").read_text("utf-8"))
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
    tensor = cv2.resize(subject.picture, (model["width"], model["height"]), interpolation=cv2.INTER_LINEAR)[None]
    tensor = tensor.transpose(0, 3, 1, 2) if model["input_tensor"] == "nchw" else tensor
    tensor = tensor.astype(np.float32) / {"float": 255, "float_denorm": 1}[model["input_dtype"]]
    session = onnxruntime.InferenceSession(bundle / PurePath(model["path"]).name)

    found, rows = [], session.run(None, {session.get_inputs()[0].name: tensor})[0]
    for _, *box, score, class_id in rows[:20]:
        if class_id < 0:
            break
        to_picture = np.divide(subject.picture.shape[1::-1], (model["width"], model["height"]))
        found.append((np.array(box) * np.tile(to_picture, 2), score, labels[int(class_id)]))
    scores = [score for _, score, _ in found]
    assert scores == sorted(scores, reverse=True) and scores[-1] > 0.25  # it stops at the first weak one
    assert_sees_what_the_original_sees(found, subject)


def test_labels_stay_text(convert_with_labels):
    labels = AWKWARD_LABELS[::-1]  # the first starts with a number
    assert read_labels(convert_with_labels("frigate", labels)) == dict(enumerate(labels))
