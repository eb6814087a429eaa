"""Bundles with keypoints, rotated boxes and masks: their format, batches, precisions, consumers and --expect."""

import json

import numpy as np
import pytest
from PIL import Image
from support import sample, tasks
from support.answers import assert_extras_alike
from support.darknet import texture
from support.families import taking_turns

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.core.masks import from_run_lengths, to_run_lengths
from trtfit.core.results import as_json

TASKS = {"keypoints": tasks.pose, "masks": tasks.seg, "rotated boxes": tasks.obb}
PICTURES = [texture(120, 90), texture(70, 110), texture(96, 64)]


@pytest.fixture(scope="module", params=TASKS)
def made(request, tmp_path_factory):
    """The kind, the model, and its plain bundle."""
    folder = tmp_path_factory.mktemp("extras")
    model = TASKS[request.param]().save(folder / "m.onnx")
    return request.param, model, trtfit.convert(model, folder / "bundle", target="jetpack-4.4")


def detect(bundle, **options):
    return trtfit.load(bundle, backend="onnxruntime", **options)


def test_it_is_format_2_and_run_prints_and_draws_its_extras(made, tmp_path, capsys):
    kind, _, bundle = made
    assert json.loads((bundle / "manifest.json").read_text())["format"] == 2
    Image.fromarray(PICTURES[0]).save(tmp_path / "a.png")
    words = ["run", str(bundle), str(tmp_path / "a.png"), "--backend", "onnxruntime", "--classes", "class_0"]
    assert main([*words, "--json", "--draw", str(tmp_path / "drawn")]) == 0
    records = json.loads(capsys.readouterr().out)["detections"]
    key = {"keypoints": "keypoints", "masks": "mask", "rotated boxes": "rotated_box"}[kind]
    assert records and all(key in one and one["class_id"] == 0 for one in records)
    assert_extras_alike(detect(bundle)(PICTURES[0]), records, pixels=0.001, angle=1e-6, mask_iou=1, score=1e-6)
    assert main([*words[:-1], "cat,dog"]) == 2 and "no class 'cat'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{"batch": (1, 2, 4)}, {"batch": 2, "target": "trt-11", "precision": "fp16"}], ids=["ranged", "fp16"]
)
@pytest.mark.slow(keep=1)
def test_batches_and_streams_give_each_picture_its_own(made, tmp_path, options):
    kind, model, bundle = made
    other = trtfit.convert(model, tmp_path / "out", **{"target": "jetpack-4.4", **options})
    assert any(f"of FP32's {kind}" in claim.text for claim in open_bundle(other).manifest.claims) == (
        "precision" in options
    )
    for answers in (detect(other).batch(PICTURES), detect(other).stream(PICTURES)):
        for found, picture in zip(answers, PICTURES, strict=True):
            best = [as_json(one) for one in detect(bundle)(picture)[:1]]
            assert best
            assert_extras_alike(found, best, mask_iou=0.9, angle=0.03, score=0.01)


@pytest.mark.parametrize("options", [{"nms": "plain"}, {"consumer": "deepstream"}], ids=str)
@pytest.mark.slow(keep=1)
def test_what_cannot_carry_them_says_so(made, tmp_path, capsys, options):
    kind, model, bundle = made
    if kind == "rotated boxes":
        with pytest.raises(trtfit.Refused, match=r"cannot carry rotated boxes(.|\n)*--target jetpack-5.1$"):
            trtfit.convert(model, tmp_path / "out", target="jetpack-5.1", **options)
        return
    boxes_alone = trtfit.convert(model, tmp_path / "out", target="jetpack-5.1", **options)
    assert f"cannot carry {kind}" in capsys.readouterr().err
    assert json.loads((boxes_alone / "manifest.json").read_text())["format"] == 1
    assert set(detect(bundle)(PICTURES[0])) <= set(detect(boxes_alone)(PICTURES[0]))


def spoilt(record):
    if "keypoints" in record:
        return dict(record, keypoints=record["keypoints"][::-1])
    if "mask" in record:
        return dict(record, mask=to_run_lengths(~from_run_lengths(**record["mask"])))
    return dict(record, rotated_box=[*record["rotated_box"][:4], record["rotated_box"][4] + 0.3])


@pytest.mark.slow
def test_expected_detections_prove_the_extras_only_if_they_have_the_same(made, tmp_path):
    kind, model, bundle = made
    (tmp_path / "pictures").mkdir()
    Image.fromarray(PICTURES[0]).save(tmp_path / "pictures" / "a.png")
    records = [as_json(one) for one in detect(bundle)(PICTURES[0])]

    def head_is(records):
        (tmp_path / "e.json").write_text(json.dumps({"image": "a.png", "detections": records}))
        options = {"target": "jetpack-4.4", "images": tmp_path / "pictures", "expect": tmp_path / "e.json"}
        claims = open_bundle(trtfit.convert(model, tmp_path / "out", **options)).manifest.claims
        return next(claim.status for claim in claims if "(--head)" in claim.text)

    assert head_is(records) == "proved"
    assert head_is([{key: one[key] for key in ("box", "score", "class_id")} for one in records]) == "assumed"
    with pytest.raises(trtfit.TrtfitError, match="has keypoint|has the rotated box|has a mask"):
        head_is([spoilt(one) for one in records])


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["extras"].update(width=manifest["extras"]["width"] * 2),
        lambda manifest: manifest["extras"].update(kind="depths"),
        lambda manifest: manifest["extras"].update(kind="masks" if manifest["extras"]["point_size"] else "keypoints"),
        lambda manifest: manifest.pop("extras"),
        lambda manifest: manifest["variants"][0]["outputs"].pop(),
    ],
)
def test_a_manifest_that_misdescribes_them_is_refused(made, tmp_path, edit):
    manifest = json.loads((made[2] / "manifest.json").read_text())
    edit(manifest)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(trtfit.BadInput, match="extras"):
        open_bundle(tmp_path)


@pytest.mark.parametrize(("name", "target"), taking_turns(["seg", "pose", "obb"], ["jetpack-4.4", "jetpack-5.1"]))
@pytest.mark.slow(keep=1)
def test_int8_is_judged_on_the_extras_too(shared, tmp_path, name, target):
    (model,) = (shared / "models" / f"ultralytics_{name}").glob("*.onnx")
    sample.write_scenes(tmp_path / "scenes", 8)
    options = {"target": target, "precision": "int8", "images": tmp_path / "scenes", "score_threshold": 0.05}
    manifest = open_bundle(trtfit.convert(model, tmp_path / "out", max_loss=100, **options)).manifest
    assert any("INT8 changes" in claim.text and manifest.extras.kind in claim.text for claim in manifest.claims)
    assert len(detect(tmp_path / "out").arrays(np.asarray(Image.open(model.parent / "probe.png"))))
