"""What `convert` writes, what it refuses to, and what it never touches."""

import html
import json
import shlex
import shutil
import subprocess
import sys

import pytest
from support import sample

import trtfit
from trtfit.board import manifest as manifests
from trtfit.board.bundle import open_bundle
from trtfit.board.convert_command import convert_command
from trtfit.cli import main
from trtfit.conversion import graphs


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
        (lambda document: document.update(format=2), "Upgrade trtfit"),
        (lambda document: document.update(variants=[{"file": 3}]), "damaged"),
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
