"""detectNet, as `c/detectNet.cpp`, `c/tensorNet.cpp` and `c/tensorConvert.cu` have it."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from support import sample
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit.board.bundle import open_bundle
from trtfit.board.consumers import engine_file


def read_labels(path):
    lines = path.read_bytes().split(b"\n")[:-1]
    return [(line[10:] if line[:1] == b"n" and line[9:10] == b" " else line).decode() for line in lines]


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def detectnet(bundle, infer, picture, tensorrt_major, flags):
    _, _, height, width = infer.input.shape
    rows, columns = (
        (np.arange(new) * (old / new)).astype(int) for new, old in zip((height, width), picture.shape, strict=False)
    )
    tensor = (picture[rows][:, columns].transpose(2, 0, 1)[None] / np.float32(255) - 0.5) / 0.5
    outputs = infer({flags["input-blob"]: tensor})
    scores, boxes = outputs[flags["output-cvg"]], outputs[flags["output-bbox"]]
    (_, classes), (count, sides) = (each.shape[tensorrt_major < 10 :][:2] for each in (scores, boxes))
    labels, found = read_labels(bundle / flags["labels"]), []
    assert len(labels) == classes
    for row, box in zip(scores.reshape(-1, classes)[:count], boxes.reshape(-1, sides), strict=False):
        best = 1 + row[1:].argmax()
        if row[best] < float(flags["threshold"]):
            continue
        box = box * np.tile(picture.shape[1::-1], 2)
        for index, (other, score, label) in enumerate(found):
            shared = area([*np.maximum(box[:2], other[:2]), *np.minimum(box[2:], other[2:])])
            if label == labels[best] and shared / max(area(box), area(other)) > float(flags.get("clustering", 0.75)):
                union = np.array([*np.minimum(box[:2], other[:2]), *np.maximum(box[2:], other[2:])])
                found[index] = (union, max(score, row[best]), label)
                break
        else:
            found.append((box, row[best], labels[best]))
    return found


def printed_flags(bundle):
    (command,) = (line for line in open_bundle(bundle).manifest.commands if line.startswith("detectnet "))
    return dict(word[2:].split("=") for word in command.split() if word.startswith("--"))


@pytest.mark.parametrize(("target", "major"), [("jetpack-4.4", 7), ("jetpack-6.2", 10)])
def test_detectnet_sees_what_the_original_sees(target, major, subject, engine, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target=target, consumer="jetson-inference")
    found = detectnet(bundle, engine(bundle / "model.onnx"), subject.picture, major, printed_flags(bundle))
    assert_sees_what_the_original_sees(found, subject, sure=0.6)  # nearest-neighbour resizing moves scores most


def test_without_nms_detectnet_merges_the_boxes_itself(engine, tmp_path):
    options = {"target": "jetpack-4.6", "consumer": "jetson-inference", "nms": "none"}
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", **options)
    picture = trtfit.board.pictures.read_picture(sample.PICTURE)
    found = detectnet(bundle, engine(bundle / "model.onnx"), picture, 8, printed_flags(bundle))
    assert {label for _, _, label in found} == {shape["label"] for shape in sample.TRUTH}


def test_it_says_that_detectnet_cannot_letterbox(letterboxed_yolo, tmp_path):
    bundle = trtfit.convert(letterboxed_yolo.model, tmp_path / "b", target="jetpack-5.1", consumer="jetson-inference")
    notes = " ".join(claim.text for claim in open_bundle(bundle).manifest.claims if claim.status == "approximate")
    assert "stretches every picture" in notes and "resizes by nearest" in notes


def test_labels_and_launch_files(convert_with_labels):
    bundle = convert_with_labels("jetson-inference", AWKWARD_LABELS)
    flags = printed_flags(bundle)
    assert read_labels(bundle / flags["labels"]) == ["BACKGROUND", *AWKWARD_LABELS]
    for ros, find, use in ((1, "find", "arg"), (2, "find-pkg-share", "var")):
        launch = ElementTree.parse(bundle / f"detectnet.ros{ros}.launch").getroot()
        include = launch.find("include")
        given = {arg.get("name"): arg.get("value") for arg in include}
        assert include.get("file") == f"$({find} ros_deep_learning)/launch/detectnet.ros{ros}.launch"
        assert (
            given["threshold"] == f"$({use} threshold)"
            and launch.find("arg[@name='threshold']").get("default") == "0.25"
        )
        for name in ("input_blob", "output_cvg", "output_bbox"):
            assert given[name] == flags[name.replace("_", "-")]
        for name, flag in (("model_path", "model"), ("class_labels_path", "labels")):
            assert given[name] == f"$(dirname)/{flags[flag]}"
    variant = open_bundle(bundle).manifest.variants[0]
    for version, number in (("7.1.3.0", 7103), ("8.2.1.8", 8201), ("10.3.0", 100300)):
        assert engine_file(variant, version) == f"model.onnx.1.1.{number}.GPU.FP16.engine"


def test_a_label_that_it_would_drop_is_refused_by_name(convert_with_labels):
    with pytest.raises(trtfit.Refused, match="'void'"):
        convert_with_labels("jetson-inference", ["a", "void", "c"])
