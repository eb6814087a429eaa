"""`--size` on an export of a fixed size, held to the same model as exported at that size."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image
from support import heads, tasks

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.graph.emitted import Emitted
from trtfit.graph.files import load
from trtfit.verify.pictures import built_in_picture

MODELS = [
    heads.yolov8,
    tasks.pose,
    heads.yolov5_by_scale,
    heads.yolov5,
    heads.yolov10,
    heads.yolox,
    tasks.obb,
    tasks.seg,
]


def at_size(monkeypatch, make, width, height):
    for module in (heads, tasks):
        sizes = {"WIDTH": width, "HEIGHT": height, "EXTENT": np.array([width, height] * 2, np.float32)}
        for name in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, sizes[name])
    return make()


def photos(folder, *sizes):
    folder.mkdir()
    for number, size in enumerate(sizes):
        Image.fromarray(np.roll(built_in_picture(), 50 * number, 1)).resize(size).save(folder / f"{number}.png")
    return folder


def claims(bundle, kind):
    return " ".join(claim.text for claim in open_bundle(bundle).manifest.claims if claim.status == kind)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.slow(keep=3)
def test_it_is_the_model_that_its_exporter_makes_at_that_size(monkeypatch, tmp_path, make):
    refitted = trtfit.convert(make().save(tmp_path / "own.onnx"), tmp_path / "a", nms="none", size=(160, 128))
    exported = at_size(monkeypatch, make, 160, 128).save(tmp_path / "other.onnx")
    bundles = refitted, trtfit.convert(exported, tmp_path / "b", nms="none")
    picture = np.random.default_rng(0).uniform(0, 255, (1, 3, 16, 20)).astype(np.float32).repeat(8, 2).repeat(8, 3)
    ours, theirs = (Emitted(load(bundle / "model.onnx"))({"picture": picture}) for bundle in bundles)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], 1e-5, 1e-6)
    assert "made again for this size" in claims(refitted, "proved")
    assert "exported for 96x64, and is made again for 160x128; give --images" in claims(refitted, "approximate")


@pytest.mark.parametrize(
    "make, size, reason",
    [
        (heads.yolov8, (100, 64), "multiples of 32x32, such as 128x64"),
        (heads.yolov4, (64, 64), "shares of its input"),
        (lambda: tasks.with_own_nms(tasks.standard_nms()), (64, 64), "its own NMS"),
    ],
)
def test_what_cannot_be_made_again_is_refused_with_the_reason(tmp_path, make, size, reason):
    with pytest.raises(trtfit.BadInput, match=reason):
        trtfit.convert(make().save(tmp_path / "model.onnx"), tmp_path / "bundle", size=size)


def test_pictures_of_one_shape_bring_a_command_that_runs_and_says_what_changed(monkeypatch, tmp_path, capsys):
    model, output = at_size(monkeypatch, heads.yolov8, 128, 128).save(tmp_path / "model.onnx"), tmp_path / "bundle"
    trtfit.convert(model, output, images=photos(tmp_path / "mixed", (256, 128), (128, 256)))
    assert "--size" not in capsys.readouterr().err
    trtfit.convert(model, output, images=photos(tmp_path / "wide", (256, 128), (256, 128)))
    advice, command = capsys.readouterr().err.splitlines()[-2:]
    assert "50% less" in advice and main(shlex.split(command)[1:]) == 0
    assert open_bundle(output).manifest.input[:2] == (128, 64)
    changed = [float(re.search(r"changes (\S+)%", claims(output, "approximate"))[1])]
    trtfit.convert(model, output, images=tmp_path / "wide", size=(64, 32))
    changed.append(float(re.search(r"changes (\S+)%", claims(output, "approximate"))[1]))
    assert changed[0] < 1 and changed[1] > 30  # this model sees one cell at a time, so only the scale can matter
