"""detectNet, as `c/detectNet.cpp`, `c/tensorNet.cpp` and `c/tensorConvert.cu` have it.

On JetPack 4 that is the branch L4T-R32.7.1; on TensorRT 10, master with pull request 1925.
"""

import numpy as np
import pytest
from support import sample
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit import consumers, targets
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.consumer_tensors import engine_file
from trtfit.core.pictures import read_picture


def read_labels(path):
    lines = path.read_bytes().split(b"\n")[:-1]
    return [(line[10:] if line[:1] == b"n" and line[9:10] == b" " else line).decode() for line in lines]


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def detectnet(bundle, infer, picture, flags, jetpack_4):
    assert not (jetpack_4 and "clustering" in flags)  # it would be ignored without a word
    _, _, height, width = infer.input.shape
    rows, columns = (
        (np.arange(new) * (old / new)).astype(int) for new, old in zip((height, width), picture.shape, strict=False)
    )
    tensor = (picture[rows][:, columns].transpose(2, 0, 1)[None] / np.float32(255) - 0.5) / 0.5
    outputs = infer({flags["input-blob"]: tensor})
    scores, boxes = outputs[flags["output-cvg"]], outputs[flags["output-bbox"]]
    (_, classes), (count, sides) = (each.shape[1:] for each in (scores, boxes))
    labels, found = read_labels(bundle / flags["labels"]), []
    assert len(labels) == classes
    for row, box in zip(scores.reshape(-1, classes)[:count], boxes.reshape(-1, sides), strict=False):
        best = 1 + row[1:].argmax()
        if row[best] < float(flags["threshold"]):
            continue
        box = box * np.tile(picture.shape[1::-1], 2)
        for index, (other, score, label) in enumerate(found):
            shared = area([*np.maximum(box[:2], other[:2]), *np.minimum(box[2:], other[2:])])
            if shared / max(area(box), area(other)) <= float(flags.get("clustering", 0.75)):
                continue
            if label == labels[best]:
                union = np.array([*np.minimum(box[:2], other[:2]), *np.maximum(box[2:], other[2:])])
                found[index] = (union, max(score, row[best]), label)
                break
            if jetpack_4:
                found[index] = max(found[index], (box, row[best], labels[best]), key=lambda each: each[1])
                break
        else:
            found.append((box, row[best], labels[best]))
    return found


def printed_flags(bundle):
    (command,) = (line for line in open_bundle(bundle).manifest.commands if line.startswith("detectnet "))
    return dict(word[2:].split("=") for word in command.split() if word.startswith("--"))


@pytest.mark.parametrize("target", ["jetpack-4.4", "jetpack-6.2"])
@pytest.mark.slow(keep=1)
def test_detectnet_sees_what_the_original_sees(target, subject, engine, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target=target, consumer="jetson-inference")
    found = detectnet(bundle, engine(bundle / "model.onnx"), subject.picture, printed_flags(bundle), "-4." in target)
    assert_sees_what_the_original_sees(found, subject, sure=0.6)  # nearest-neighbour resizing moves scores most


def test_without_nms_detectnet_merges_the_boxes_itself(engine, tmp_path):
    options = {"target": "jetpack-4.6", "consumer": "jetson-inference", "nms": "none"}
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", **options)
    picture = read_picture(sample.PICTURE)
    found = detectnet(bundle, engine(bundle / "model.onnx"), picture, printed_flags(bundle), jetpack_4=True)
    assert {label for _, _, label in found} == {shape["label"] for shape in sample.TRUTH}


def test_the_advice_fits_the_jetpack(tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-5.1", consumer="jetson-inference")
    manifest, consumer = open_bundle(bundle).manifest, consumers.find("jetson-inference")
    for jetpack, has_flag, needs_patch in (("4.6.1", False, False), ("6.0", True, False), ("6.1", True, True)):
        target = targets.find(f"jetpack-{jetpack}")
        commands = " ".join(consumer.commands(manifest, target))
        assert ("--clustering=1" in commands, "pull request 1925" in commands) == (has_flag, needs_patch)
        assert ("even of different classes" in " ".join(consumer.shortfalls(manifest.input, target))) != has_flag


def test_it_says_that_detectnet_cannot_letterbox(letterboxed_yolo, tmp_path):
    bundle = trtfit.convert(letterboxed_yolo.model, tmp_path / "b", target="jetpack-5.1", consumer="jetson-inference")
    notes = " ".join(claim.text for claim in open_bundle(bundle).manifest.claims if claim.status == "approximate")
    assert "stretches every picture" in notes and "resizes by nearest" in notes


def test_labels_and_the_engines_name(convert_with_labels):
    bundle = convert_with_labels("jetson-inference", AWKWARD_LABELS)
    flags = printed_flags(bundle)
    assert read_labels(bundle / flags["labels"]) == ["BACKGROUND", *AWKWARD_LABELS]
    variant = open_bundle(bundle).manifest.variants[0]
    for version, number in (("7.1.3.0", 7103), ("8.2.1.8", 8201), ("10.3.0", 100300)):
        assert engine_file(variant, version) == f"model.onnx.1.1.{number}.GPU.FP16.engine"


def test_a_label_that_it_would_drop_is_refused_by_name(convert_with_labels):
    with pytest.raises(trtfit.Refused, match="'void'"):
        convert_with_labels("jetson-inference", ["a", "void", "c"])
