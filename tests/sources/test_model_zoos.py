"""torchvision's detectors, and the Object Detection API's R-CNNs and CenterNet, against their frameworks' answers."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image
from support import zoo
from support.answers import assert_same, clipped
from support.families import FAMILIES, taking_turns
from support.references import assert_matches, assert_reproduces
from support.rtx import build_with_rtx

import trtfit
from trtfit import rules, targets
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.graph import files

MASKS = "torchvision-masks"
TARGETS = ["jetpack-4.4", "jetpack-4.6.1", "jetpack-6.2"]


def claims(bundle, status):
    return " | ".join(claim.text for claim in open_bundle(bundle).manifest.claims if claim.status == status)


def nameless(path):
    """No name says what a tensor is, and the outputs come in another order."""
    model, names = onnx.load(path), {"": ""}

    def rename(graph):
        for part in (*graph.input, *graph.initializer, *graph.output, *graph.value_info):
            part.name = names.setdefault(part.name, f"t{len(names)}")
        for node in graph.node:
            node.name = ""
            for listed in (node.input, node.output):
                listed[:] = [names.setdefault(name, f"t{len(names)}") for name in listed]
            for attribute in (each for each in node.attribute if each.HasField("g")):
                rename(attribute.g)

    rename(model.graph)
    model.graph.output.reverse()
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("name", zoo.NAMES)
def test_it_gives_its_frameworks_answers_on_tensorrt_7_whatever_its_tensors_are_called(tmp_path, name):
    bundle = trtfit.convert(nameless(zoo.unpack(name, tmp_path)), tmp_path / "out", target="jetpack-4.4")
    assert_matches(bundle, tmp_path)
    assert json.loads((bundle / "manifest.json").read_text())["format"] == 3
    causes = [repair[:3] for repair in open_bundle(bundle).manifest.repairs]
    assert len(set(causes)) == len(causes)
    findings = rules.check(files.load(bundle / "model.onnx"), targets.find("jetpack-4.4"))
    assert not [finding for finding in findings if finding.blocks]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), taking_turns(["ssdlite", "fasterrcnn", "maskrcnn", "retinanet"], TARGETS))
def test_real_torchvision_exports(shared, tmp_path, name, target):
    model = shared / "models" / FAMILIES[name]
    assert_matches(trtfit.convert(model, tmp_path / "out", target=target), model.parent)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), taking_turns(["centernet"], TARGETS[::-1]))
def test_a_real_centre_net(shared, tmp_path, name, target):
    model = shared / "models" / FAMILIES[name]
    bundle = trtfit.convert(model, tmp_path / "out", target=target)
    assert_reproduces(bundle, model.with_name("reference.json"), shared)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "target"), taking_turns([None, (640, 424)], TARGETS))
def test_a_network_whose_size_follows_the_pictures_is_made_for_one_shape(shared, tmp_path, size, target):
    model, pictures = shared / "models" / FAMILIES["inception"], ["person", "horses"] if size else ["dog"]
    bundle = trtfit.convert(model, tmp_path / "out", target=target, size=size)
    recorded = json.loads(model.with_name("reference.json").read_text())
    recorded["images"] = {name: recorded["images"][name] for name in (f"photos/{each}.jpg" for each in pictures)}
    (tmp_path / "reference.json").write_text(json.dumps(recorded))
    assert_reproduces(bundle, tmp_path / "reference.json", shared)
    assert "give yours with --size" in claims(bundle, "assumed")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tensorflow-masks", "tensorflow-pose"])
def test_a_graph_that_pads_follows_each_pictures_own_edges(tmp_path, name):
    model, random = zoo.unpack(name, tmp_path), np.random.default_rng(0)
    (tmp_path / "pictures").mkdir()
    for width, height in ((90, 301), (333, 100), (128, 128)):
        blobs = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8)).resize((width, height))
        pixels = np.array(blobs)
        pixels[-height // 5 :] = pixels[:, -width // 5 :] = 0  # as black as the padding
        Image.fromarray(pixels).save(tmp_path / "pictures" / f"{width}.png")
    bundle = trtfit.convert(model, tmp_path / "out", target="rtx", images=tmp_path / "pictures")
    assert "on 4 pictures" in claims(bundle, "proved")
    build_with_rtx(bundle / "model.onnx")


@pytest.mark.slow
def test_fewer_proposals_are_called_approximate_and_need_less_memory(tmp_path):
    model = zoo.unpack(MASKS, tmp_path)
    bundle = trtfit.convert(model, tmp_path / "out", target="rtx", proposals=20, precision="fp16")
    assert "sees 20 of the model's 120 proposals" in claims(bundle, "approximate")
    assert open_bundle(bundle).manifest.shortlist.proposals == 20
    assert open_bundle(bundle).manifest.shortlist.working_mb < 10
    build_with_rtx(bundle / "model.onnx")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("torchvision-ssd", {"proposals": 10}, "is for a Faster or Mask R-CNN"),
        ("torchvision-ssd", {"proposals": 0}, "from 1 to 1024"),
        ("torchvision-ssd", {"mean": (1, 2, 3), "fit": "corner"}, "Leave out --mean and --fit"),
        ("torchvision-ssd", {"size": (64, 64)}, "exported for 200x136"),
        ("tensorflow-pose", {"batch": 2}, "one picture at a time"),
        (MASKS, {"proposals": 500}, "makes only 120"),
    ],
)
def test_what_cannot_be_had_is_said(tmp_path, name, options, words):
    with pytest.raises(trtfit.TrtfitError, match=words):
        trtfit.convert(zoo.unpack(name, tmp_path), tmp_path / "out", target="jetpack-4.4", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "consumer"), [("tensorflow-masks", "triton"), ("tensorflow-pose", "deepstream")])
def test_a_consumer_gets_the_boxes(tmp_path, name, consumer):
    bundle = trtfit.convert(zoo.unpack(name, tmp_path), tmp_path / "out", target="jetpack-4.6.1", consumer=consumer)
    assert "cannot carry" in claims(bundle, "approximate")
    expected = clipped(json.loads((tmp_path / "reference.json").read_text())["images"]["probe.png"], 200, 136)
    assert_same(
        trtfit.load(bundle, backend="onnxruntime", threshold=0.3)(tmp_path / "probe.png"), expected, 0.99, 0.002
    )


def test_a_crop_that_trtfit_does_not_know_is_named(tmp_path, capsys):
    model = onnx.load(path := zoo.unpack(MASKS, tmp_path))
    for node in (node for node in model.graph.node if node.op_type == "RoiAlign"):
        node.attribute.append(onnx.helper.make_attribute("mode", "max"))
    onnx.save(model, path)
    assert main(["convert", str(path), "-o", str(tmp_path / "out"), "--target", "jetpack-4.4"]) == 1
    assert "crops its features in a way that trtfit does not know" in capsys.readouterr().err
