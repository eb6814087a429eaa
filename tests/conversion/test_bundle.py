"""What `convert` writes, what it refuses to, and what it never touches."""

import html
import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import heads, sample

import trtfit
from trtfit.cli import main
from trtfit.conversion import graphs, memory
from trtfit.core.bundle import manifest as manifests
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.convert_command import convert_command


def convert(output, *flags, model=sample.MODEL):
    return main(["convert", str(model), "-o", str(output), "--target", "jetpack-5.1", *map(str, flags)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return trtfit.convert(sample.MODEL, tmp_path_factory.mktemp("made") / "bundle", target="jetpack-4.4")


@pytest.fixture
def bundle(made, tmp_path):
    return shutil.copytree(made, tmp_path / "bundle")


def test_the_demo_shows_the_defects_and_finds_the_shapes(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    shown = capsys.readouterr().out
    assert "UINT8" in shown and "Found 4 of the picture's 4 shapes" in shown
    assert (tmp_path / "trtfit-demo" / "detections.png").is_file()


@pytest.mark.parametrize("named", [True, False])
def test_a_bundle_runs_from_its_own_pyz(named, made):
    command = [sys.executable, made / "trtfit.pyz", "run", *[made] * named, sample.PICTURE, "--json"]
    sample.assert_finds_the_shapes(json.loads(subprocess.check_output(command))["detections"])


def test_the_manifest_reads_back_whole_and_hashes_every_file(made):
    manifest = open_bundle(made).manifest
    assert manifests.dumps(manifest) == (made / "manifest.json").read_text("utf-8")
    assert {*manifest.hashes, "manifest.json"} == {path.name for path in made.iterdir()}
    assert [variant.nms for variant in manifest.variants] == ["batched", "none"]


@pytest.mark.slow
def test_the_manifest_records_a_command_that_makes_the_same_bundle(tmp_path):
    (tmp_path / "my names.txt").write_text("a\nb\nc\n")
    keywords = {
        "target": "jetpack-4.4",
        "labels": tmp_path / "my names.txt",
        "batch": (1, 2, 2),
        "score_threshold": 0.4,
    }
    made = open_bundle(trtfit.convert(sample.MODEL, tmp_path / "first", max_loss=5, **keywords)).manifest
    assert main(shlex.split(convert_command(made, str(tmp_path / "second")))[1:]) == 0
    assert open_bundle(tmp_path / "second").manifest == made and "--max-loss" in made.arguments


def test_lists_and_numpys_numbers_are_taken_as_tuples_and_floats_are(tmp_path):
    model, plain = heads.yolov8().save(tmp_path / "m.onnx"), {"target": "trt-8.5", "nms": "none"}
    size = [heads.WIDTH, np.float64(heads.HEIGHT)]
    odd = {"size": size, "mean": np.zeros(3), "fill": np.uint8(9), "iou_threshold": np.float32(0.3), "fit": "Corner"}
    manifest = open_bundle(trtfit.convert(model, tmp_path / "b", batch=np.int64(1), **odd, **plain)).manifest
    assert manifest.hints == {"size": [heads.WIDTH, heads.HEIGHT], "mean": [0, 0, 0], "fill": 9, "fit": "corner"}
    assert manifest.selection.iou_threshold == 0.3


def advised(message):
    return [shlex.split(line)[1:] for line in message.splitlines() if line.startswith("  trtfit convert")]


@pytest.mark.parametrize(
    ("make", "count"), [(lambda: heads.yolov8(apart=True), 2), (lambda: heads.detr(reference_points=True), 3)]
)
def test_each_command_offered_for_an_unclear_head_runs_as_pasted(make, count, tmp_path, capsys):
    model, output = make().save(tmp_path / "my model.onnx"), tmp_path / "my bundle"
    assert convert(output, "--nms", "none", "--batch", 2, "--score-threshold", 0.4, model=model) == 2
    commands = advised(capsys.readouterr().err.partition("error: ")[2])
    assert len(commands) >= count
    for command in commands:
        assert main(command) == 0
        manifest = open_bundle(output).manifest
        assert (manifest.target, manifest.variants[0].batch.max) == ("jetpack-5.1", 2)
        assert manifest.selection is None or manifest.selection.score_threshold == 0.4


@pytest.mark.parametrize("head", ["yolov8", "none"])
@pytest.mark.slow(keep=1)
def test_a_batch_too_large_to_verify_is_refused_with_commands_that_fit(head, tmp_path, capsys, monkeypatch):
    model = heads.yolov8().save(tmp_path / "m.onnx")
    monkeypatch.setattr(memory, "free_bytes", lambda: 40 * 3 * 4 * 3 * heads.WIDTH * heads.HEIGHT)
    assert convert(tmp_path / "b", "--batch", 256, "--nms", "none", "--head", head, model=model) == 1
    message = capsys.readouterr().err
    assert "verifying 256 pictures at once needs" in message and not (tmp_path / "b").exists()
    assert [main(command) for command in advised(message)] == [0, 0]


def test_large_weights_are_stored_once(tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "_WORTH_SHARING", 0)
    made = trtfit.convert(sample.MODEL, tmp_path / "made", target="jetpack-5.1", batch=4)
    bundle = made.rename(tmp_path / "moved")
    sizes = [(bundle / variant.file).stat().st_size for variant in open_bundle(bundle).manifest.variants]
    assert len(sizes) == 3 and max(sizes[1:]) < sizes[0] / 2
    sample.assert_finds_the_shapes(trtfit.load(bundle, backend="onnxruntime")(sample.PICTURE))


def test_converting_again_replaces_the_bundle_and_keeps_its_engines(bundle):
    (bundle / "engines").mkdir()
    (bundle / "engines" / "timings").write_text("minutes of work")
    assert convert(bundle, "--nms", "plain") == 0
    assert open_bundle(bundle).manifest.target == "jetpack-5.1"
    assert (bundle / "engines" / "timings").exists() and not (bundle / "stage-batched.onnx").exists()


def test_an_empty_folder_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert convert(".") == 0
    assert open_bundle(".").manifest.source == "shapes_ssd.onnx"


def test_a_folder_with_other_files_is_left_alone(bundle, capsys):
    (bundle / "notes.txt").write_text("mine")
    before = contents(bundle)
    assert convert(bundle) == 2
    assert "notes.txt" in capsys.readouterr().err and contents(bundle) == before


def test_an_input_inside_the_output_is_left_alone(bundle):
    before = contents(bundle)
    assert convert(bundle, "--labels", bundle / "labels.txt") == 2
    assert contents(bundle) == before


def test_a_failed_conversion_leaves_the_old_bundle(bundle, tmp_path):
    before = contents(tmp_path)
    assert convert(bundle, "--for", "frigate", "--nms", "efficient") == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--target", "jetpack-3"], "trtfit targets"),
        (["--board", "nano"], "does not run on a Jetson Nano"),
        (["--target", "rtx", "--nms", "batched"], "Use plain or none"),
        (["--target", "jetpack-4.6", "--board", "nano", "--nms", "efficient"], "more threads"),
        (["--score-threshold", "nan"], "from 0 to under 1"),
        (["--batch", "8:4:1"], "rising order"),
        (["--size", "640x640"], "anchors are made for 128x128"),
        (["--channels", "bgr"], "states its own preprocessing"),
        (["--images", "nowhere"], "nowhere does not exist"),
        (["--precision", "int8"], "Give --images"),
        (["--for", "ros"], "through jetson-inference"),
    ],
)
def test_bad_usage_names_the_way_out(flags, words, tmp_path, capsys):
    assert convert(tmp_path / "bundle", *flags) == 2
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("length", [0, 1, 1000, 400_000])
def test_a_cut_off_model_is_one_message(length, tmp_path, capsys):
    (tmp_path / "model.onnx").write_bytes(sample.MODEL.read_bytes()[:length])
    assert convert(tmp_path / "bundle", model=tmp_path / "model.onnx") == 2
    assert capsys.readouterr().err.count("error:") == 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda document: document.update(format=4), "Upgrade trtfit"),
        (lambda document: document.update(variants=[{"file": 3}]), "damaged"),
        (lambda document: document.update(format=0), "no format 0"),
        (lambda document: document.update(classes=None), "lacks one of"),
        (lambda document: document["input"].update(width=0), "input.width as 0"),
        (lambda document: document["input"].update(width=True), "input: width: expected int"),
        (lambda document: document["input"].update(height=256), r"picture \[1, 3, 256, 128\], but"),
        (lambda document: document["input"].update(fit="crop"), "input.fit as 'crop'"),
        (lambda document: document["selection"].update(score_threshold=50), "score_threshold as 50"),
        (lambda document: document["selection"].update(iou_threshold=float("nan")), "iou_threshold as nan"),
        (lambda document: document["selection"].update(max_detections=-1), "max_detections as -1"),
        (lambda document: document["classes"]["names"].pop(), "3 class ids and 2 names"),
        (lambda document: document["classes"].update(ids=[1, 1, 2]), "repeated"),
        (lambda document: document["classes"].update(ids=[1], names=["a"]), "count of classes for scores"),
        (lambda document: document["variants"][1]["batch"].update(max=0), "does not rise"),
        (lambda document: document["variants"][1]["outputs"].pop(), "role 'scores'"),
        (lambda document: document["variants"][1]["inputs"][0].update(name="x"), "tensor 'x'"),
        (lambda document: document["fusion"]["maps"].pop(), "fusion that does not fit"),
        (lambda document: document["fusion"]["scores"].update(columns=2), "fusion that does not fit"),
        (lambda document: document["fusion"]["scores"].update(temperature=0), "fusion.scores.temperature as 0"),
        (lambda document: document["fusion"]["boxes"].update(size="cube"), "fusion.boxes.size as 'cube'"),
        (lambda document: document["hashes"].update({"../x": ""}), "outside the bundle"),
        (lambda document: document["hashes"].update({"nms-none.onnx": ""}), "has changed"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(edit, words, bundle):
    document = json.loads((bundle / "manifest.json").read_text("utf-8"))
    edit(document)
    (bundle / "manifest.json").write_text(json.dumps(document))
    with pytest.raises(trtfit.BadInput, match=words):
        trtfit.load(bundle, backend="onnxruntime")


def test_the_report_stands_alone_and_keeps_labels_as_text(tmp_path):
    label = "<script>alert('圆')</script> {{ 7*7 }}"
    (tmp_path / "names.json").write_text(json.dumps([label, "square", "triangle"]))
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-4.4", labels=tmp_path / "names.json")
    page = (bundle / "report.html").read_text("utf-8")
    assert "<script" not in page and label in html.unescape(page)
    assert page.count("src=") == page.count('src="data:image/jpeg') == 2 and "href=" not in page
    assert "UINT8" in page and "proved" in page
