"""Converting again loses nothing of the user's, and clears what a killed run left."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import sample

import trtfit
from trtfit.core.bundle import open_bundle
from trtfit.packing.folder import prepare_output, staged


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return trtfit.convert(sample.MODEL, tmp_path_factory.mktemp("made") / "b", target="trt-8.5", consumer="deepstream")


@pytest.fixture
def bundle(made, tmp_path):
    return shutil.copytree(made, tmp_path / "bundle")


@pytest.fixture
def replace(made):
    """What `convert` does with the folder, without the time that converting takes."""

    def replace(output, meanwhile=lambda: None):
        prepare_output(Path(output), [])
        with staged(Path(output)) as folder:
            shutil.copytree(made, folder, dirs_exist_ok=True)
            meanwhile()

    return replace


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def append(path):
    path.write_bytes(path.read_bytes() + b"# mine\n")


def link(path):
    path.symlink_to(path.rename(path.parents[1] / "elsewhere"))


def set_threshold(path):
    document = json.loads(path.read_text())
    document["selection"]["score_threshold"] = 0.6
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("nvinfer.txt", append),
        ("labels.txt", append),
        ("model.onnx", append),
        ("manifest.json", append),
        ("manifest.json", set_threshold),
        ("labels.txt", link),
        ("manifest.json", link),
        ("clips", Path.mkdir),
        ("clips", lambda path: path.symlink_to(sample.FOLDER)),
        ("clips", lambda path: path.symlink_to("gone")),
    ],
)
def test_a_users_change_is_refused_by_its_name_and_kept(name, change, bundle, tmp_path):
    change(bundle / name)
    before = contents(tmp_path)
    with pytest.raises(trtfit.BadInput, match=f"bundle/{name} "):
        trtfit.convert(sample.MODEL, bundle, target="trt-8.5")
    assert contents(tmp_path) == before


def test_a_change_made_during_the_conversion_is_kept(bundle, replace):
    with pytest.raises(trtfit.BadInput, match="labels.txt has been changed"):
        replace(bundle, lambda: append(bundle / "labels.txt"))
    assert (bundle / "labels.txt").read_text().endswith("# mine\n")


@pytest.mark.parametrize("from_inside", [False, True])
def test_what_trtfit_itself_adds_is_no_obstacle(from_inside, bundle, replace, tmp_path, monkeypatch):
    stale = [bundle / open_bundle(bundle).manifest.variants[0].engine, bundle / "labels.txt"]
    stale[0].write_text("built for the old graph")
    stale[1].unlink()
    (bundle / ".trtfit-123.part").write_text("of a killed build")
    (bundle / "engines").symlink_to(tmp_path / "other disk")
    monkeypatch.chdir(bundle if from_inside else tmp_path)
    replace("." if from_inside else "bundle")
    assert [path.exists() for path in stale] == [False, True] and (bundle / "engines").is_symlink()
    assert os.path.samefile(".", bundle if from_inside else tmp_path)


def test_a_refill_that_fails_halfway_is_undone(bundle, replace, monkeypatch):
    monkeypatch.chdir(bundle)
    (bundle / "labels.txt").unlink()
    before, rename = contents(bundle), Path.rename

    def failing(source, destination):
        if source.parts[-2:] == ("new", "model.onnx"):
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(KeyboardInterrupt):
        replace(".")
    assert contents(bundle) == before


@pytest.mark.parametrize(("output", "words"), [(".", "new folder, such as bundle"), ("m.onnx/b", "m.onnx is a file")])
def test_an_output_that_cannot_be_is_one_message(output, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(trtfit.BadInput, match=words):
        trtfit.convert(shutil.copy(sample.MODEL, "m.onnx"), output, target="trt-8.5")


HOLD = """
import sys
from pathlib import Path
from trtfit.packing.folder import staged
with staged(Path(sys.argv[1])) as folder:
    print(folder.parent, flush=True)
    input()
"""


@pytest.mark.parametrize("exists", [False, True])
def test_the_next_run_clears_a_killed_ones_folder_but_not_a_living_ones(exists, replace, tmp_path):
    output, own = tmp_path / "bundle", tmp_path / ".trtfit-settings"
    for folder in [own, output][: 1 + exists]:
        folder.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD, output], **pipes) as process:
        scratch = Path(process.stdout.readline().strip())
        prepare_output(output, [])
        assert scratch.name.startswith(".trtfit-") and scratch.is_dir()
        process.kill()
    replace(output)
    assert list(tmp_path.rglob(".trtfit-*")) == [own]


def test_a_bundle_that_a_killed_run_had_moved_aside_is_put_back(bundle, tmp_path):
    before, scratch = contents(tmp_path), tmp_path / ".trtfit-abcd1234"
    for name in ("new", "old"):
        (scratch / name).mkdir(parents=True)
    bundle.rename(scratch / "old" / bundle.name)
    prepare_output(tmp_path / "another", [])
    assert contents(tmp_path) == before
