"""nvinfer with `NvDsInferParseCustomTfSSD`; the config is read by GLib's own key-file parser, as nvinfer reads it."""

import ctypes
import ctypes.util
import re

import cv2
import numpy as np
import pytest
from support import sample
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit import consumers, targets
from trtfit.core.bundle import open_bundle
from trtfit.core.spec import InputSpec


def key_file(bundle, name=None):
    """A function from group and key to the value; by default, for the config that the printed pipeline names."""
    library = ctypes.util.find_library("glib-2.0")
    if library is None:
        pytest.skip("needs GLib")
    glib = ctypes.CDLL(library)
    glib.g_key_file_new.restype, glib.g_key_file_get_string.restype = ctypes.c_void_p, ctypes.c_char_p
    keys = ctypes.c_void_p(glib.g_key_file_new())
    name = name or open_bundle(bundle).manifest.commands[-1].split("config-file-path=")[1].split()[0]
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
            box -= np.minimum(box[0], 0)  # it moves a box into the frame at the top and left
            if get("crop-objects-to-roi-boundary") == "1":
                box = np.minimum(box, frame)
            if box[1, 1] <= frame[1]:
                found.append((box.ravel(), score, labels[int(layers["detection_classes"][index])]))
    return found


@pytest.mark.parametrize(("target", "batch"), [("jetpack-4.4", 1), ("jetpack-6.2", 2)])
@pytest.mark.slow(keep=1)
def test_nvinfer_sees_what_the_original_sees(target, batch, subject, engine, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target=target, consumer="deepstream", batch=batch)
    assert_sees_what_the_original_sees(nvinfer(bundle, engine, subject.picture), subject)
    assert key_file(bundle)("model-engine-file") == open_bundle(bundle).manifest.variants[0].engine


def test_it_letterboxes_for_a_model_that_was_trained_so_and_keeps_boxes_at_the_edge(letterboxed_yolo, engine, tmp_path):
    bundle = trtfit.convert(letterboxed_yolo.model, tmp_path / "b", target="jetpack-5.1", consumer="deepstream")
    assert key_file(bundle)("symmetric-padding") == "1"
    assert_sees_what_the_original_sees(nvinfer(bundle, engine, letterboxed_yolo.picture), letterboxed_yolo)

    cut, config = letterboxed_yolo.picture[:400], bundle / "nvinfer.txt"  # the bicycle now crosses the lower edge
    kept = {label for _, _, label in nvinfer(bundle, engine, cut)}
    config.write_text(config.read_text("utf-8").replace("crop-objects-to-roi-boundary=1", ""), "utf-8")
    assert kept - {label for _, _, label in nvinfer(bundle, engine, cut)} == {"bicycle"}


@pytest.mark.parametrize(
    ("target", "fit", "drops"),
    [("jetpack-4.6.1", "letterbox", True), ("jetpack-4.6.1", "stretch", False), ("jetpack-6.2", "letterbox", False)],
)
def test_it_says_where_such_boxes_are_still_dropped(target, fit, drops):
    notes = consumers.find("deepstream").shortfalls(InputSpec(640, 640, fit=fit), targets.find(target))
    assert any("drop each box" in note for note in notes) == drops


@pytest.mark.parametrize(("target", "batch", "by_vic"), [("jetpack-6.2", 3, True), ("trt-10.3", 1, False)])
@pytest.mark.slow(keep=1)
def test_the_applications_configs(target, batch, by_vic, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "b", target=target, consumer="deepstream", batch=batch)
    commands = "\n".join(open_bundle(bundle).manifest.commands)
    shown, headless = (key_file(bundle, name) for name in re.findall(r"deepstream-app -c (\S+)", commands))
    for get in (shown, headless):
        inference = key_file(bundle, get("config-file", "primary-gie"))
        assert inference("crop-objects-to-roi-boundary") == "1"
        assert inference("batch-size") == get("batch-size", "streammux") == get("num-sources", "source0") == str(batch)
        assert get("copy-hw", "source0") == "2" * by_vic
    assert ("nvvideoconvert copy-hw=2 " in commands) == by_vic
    assert int(shown("rows", "tiled-display") or 1) * int(shown("columns", "tiled-display") or 1) >= batch
    assert (shown("type", "sink0"), headless("type", "sink0")) == ("2", "1")  # a window; nothing
    assert f"mkdir -p {headless('gie-kitti-output-dir', 'application')} && " in commands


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
