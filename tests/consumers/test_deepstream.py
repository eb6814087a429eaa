"""nvinfer with `NvDsInferParseCustomTfSSD`; the config is read by GLib's own key-file parser, as nvinfer reads it."""

import ctypes
import ctypes.util

import cv2
import numpy as np
import pytest
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit.board.bundle import open_bundle


def key_file(bundle):
    """A function from group and key to the value, for the config that the printed pipeline names."""
    library = ctypes.util.find_library("glib-2.0")
    if library is None:
        pytest.skip("needs GLib")
    glib = ctypes.CDLL(library)
    glib.g_key_file_new.restype, glib.g_key_file_get_string.restype = ctypes.c_void_p, ctypes.c_char_p
    keys = ctypes.c_void_p(glib.g_key_file_new())
    name = open_bundle(bundle).manifest.commands[-1].split("config-file-path=")[1].split()[0]
    assert glib.g_key_file_load_from_file(keys, bytes(bundle / name), 0, None)
    return lambda key, group="property": (
        glib.g_key_file_get_string(keys, group.encode(), key.encode(), None) or b""
    ).decode()


def read_labels(bundle, get):
    return [line.split(";")[0] for line in (bundle / get("labelfile-path")).read_text("utf-8").split("\n") if line]


def nvinfer(bundle, engine, picture):
    get = key_file(bundle)
    assert (get("parse-bbox-func-name"), get("cluster-mode")) == ("NvDsInferParseCustomTfSSD", "4")
    infer = engine(bundle / get("onnx-file"))
    size, frame = np.array(infer.input.shape[:1:-1]), np.array(picture.shape[1::-1])
    scaled = (frame * (size / frame).min()).astype(int) if get("maintain-aspect-ratio") == "1" else size
    left, top = corner = (size - scaled) // 2 * (get("symmetric-padding") == "1")
    canvas = np.zeros((*size[::-1], 3), np.float32)
    interpolation = {"0": cv2.INTER_NEAREST, "1": cv2.INTER_LINEAR}[get("scaling-filter")]
    canvas[top : top + scaled[1], left : left + scaled[0]] = cv2.resize(picture, scaled, interpolation=interpolation)
    canvas = canvas[..., ::-1] if get("model-color-format") == "1" else canvas
    batch = np.stack([canvas.transpose(2, 0, 1) * float(get("net-scale-factor"))] * int(get("batch-size")))

    layers = {name: data[-1] for name, data in infer({infer.input.name: batch}).items() if data.dtype == np.float32}
    labels, found = read_labels(bundle, get), []
    assert len(labels) == int(get("num-detected-classes"))
    for index in range(int(layers["num_detections"][0])):
        score, (y1, x1, y2, x2) = layers["detection_scores"][index], layers["detection_boxes"][index]
        if score >= float(get("pre-cluster-threshold", "class-attrs-all")):
            box = (np.clip(np.array([[x1, y1], [x2, y2]]) * size, 0, size - 1) - corner) * frame / scaled
            found.append((box.ravel(), score, labels[int(layers["detection_classes"][index])]))
    return found


@pytest.mark.parametrize(("target", "batch"), [("jetpack-4.4", 1), ("jetpack-6.2", 2)])
def test_nvinfer_sees_what_the_original_sees(target, batch, subject, engine, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target=target, consumer="deepstream", batch=batch)
    assert_sees_what_the_original_sees(nvinfer(bundle, engine, subject.picture), subject)
    assert key_file(bundle)("model-engine-file") == open_bundle(bundle).manifest.variants[0].engine


def test_it_letterboxes_for_a_model_that_was_trained_so(letterboxed_yolo, engine, tmp_path):
    bundle = trtfit.convert(letterboxed_yolo.model, tmp_path / "b", target="jetpack-5.1", consumer="deepstream")
    assert key_file(bundle)("symmetric-padding") == "1"
    assert_sees_what_the_original_sees(nvinfer(bundle, engine, letterboxed_yolo.picture), letterboxed_yolo)


def test_labels_stay_text(convert_with_labels):
    bundle = convert_with_labels("deepstream", AWKWARD_LABELS)
    assert read_labels(bundle, key_file(bundle)) == AWKWARD_LABELS


def test_a_line_break_does_not_add_a_class(convert_with_labels):
    bundle = convert_with_labels("deepstream", ["a", "two\r\nlines", "c"])
    assert read_labels(bundle, key_file(bundle)) == ["a", "two lines", "c"]


def test_a_label_that_it_would_split_is_refused_by_name(convert_with_labels, tmp_path):
    with pytest.raises(trtfit.Refused, match="cat; dog"):
        convert_with_labels("deepstream", ["a", "cat; dog", "c"])
    assert not (tmp_path / "bundle").exists()
