"""`convert best.pt`. The tests that load one need Ultralytics, in the Python that $TRTFIT_TEST_ULTRALYTICS names."""

import json
import os
import pickle
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.planting import plant
from support.references import assert_matches

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.sources.checkpoint.child import PYTHON_VARIABLE


@pytest.fixture
def ultralytics(monkeypatch):
    if "TRTFIT_TEST_ULTRALYTICS" not in os.environ:
        pytest.skip("needs Ultralytics, in the Python that $TRTFIT_TEST_ULTRALYTICS names")
    monkeypatch.setenv(PYTHON_VARIABLE, os.environ["TRTFIT_TEST_ULTRALYTICS"])
    return os.environ["TRTFIT_TEST_ULTRALYTICS"]


@pytest.fixture
def damaged(tmp_path):
    """It names Ultralytics' classes, and holds no model."""
    with zipfile.ZipFile(tmp_path / "my best.pt", "w") as file:
        file.writestr("best/data.pkl", pickle.dumps("ultralytics.nn.tasks", protocol=2))
    return tmp_path / "my best.pt"


def test_without_trust_nothing_is_run_and_both_ways_out_are_named(damaged, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(subprocess, "run", None)
    for command in (["convert", "-o", str(tmp_path / "out")], ["check"]):
        assert main([*command, str(damaged), "--target", "jetpack-4.4"]) == 2
        message = capsys.readouterr().err
        assert (
            "runs code" in message and "--trust" in message and f"yolo export 'model={damaged}' format=onnx" in message
        )


@pytest.mark.parametrize(
    ("python", "options", "message"),
    [
        (sys.executable, {}, "pip install ultralytics"),
        ("/no/such/python", {}, PYTHON_VARIABLE),
        (sys.executable, {"fit": "stretch"}, "Leave --fit out"),
        (sys.executable, {"size": (100, 100)}, "multiples of 32"),
    ],
)
def test_what_stands_in_the_way_is_named(damaged, tmp_path, monkeypatch, python, options, message):
    if find_spec("ultralytics") and "pip" in message:
        pytest.skip("Ultralytics is installed")
    monkeypatch.setenv(PYTHON_VARIABLE, python)
    with pytest.raises(trtfit.BadInput, match=message):
        trtfit.convert(damaged, tmp_path / "out", target="jetpack-4.4", trust=True, **options)


def test_a_checkpoint_that_does_not_load_is_refused(ultralytics, damaged, tmp_path):
    with pytest.raises(trtfit.Refused, match="Ultralytics cannot export"):
        trtfit.convert(damaged, tmp_path / "out", target="jetpack-4.4", trust=True)


def test_a_trained_checkpoint_gives_what_predict_does_and_nothing_is_assumed(ultralytics, shared, tmp_path):
    folder = shared / "models" / "ultralytics_pt"
    before = sorted(folder.iterdir())
    bundle = trtfit.convert(folder / "best.pt", tmp_path / "out", target="jetpack-4.4", trust=True)
    assert_matches(bundle, folder)
    assert "assumed" not in {claim.status for claim in open_bundle(bundle).manifest.claims}
    assert (
        sorted(folder.iterdir()) == before
        and "trust" not in json.loads((bundle / "manifest.json").read_text())["hints"]
    )


@pytest.fixture
def untrained(ultralytics, tmp_path):
    def make(task):
        script = Path(__file__).parents[1] / "support" / "make_checkpoint.py"
        subprocess.run([ultralytics, script, task], cwd=tmp_path, check=True, capture_output=True)
        return lambda: trtfit.convert(
            tmp_path / "best.pt", tmp_path / "out", target="jetpack-4.4", trust=True, size=(128, 96)
        )

    return make


@pytest.mark.parametrize(("task", "kind"), [("seg", "masks"), ("obb", "rotated boxes")])
def test_extras_are_held_to_predict(untrained, task, kind):
    assert open_bundle(untrained(task)()).manifest.extras.kind == kind


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("sources/conventions.py", "fill=(fill, fill, fill)", "fill=(0.0, 0.0, 0.0)", "in another way"),
        ("sources/heads/extras.py", "size, clip=True)", "size, clip=False)", "has keypoint"),
    ],
)
def test_a_wrong_convention_is_refused(untrained, monkeypatch, file, old, new, message):
    convert = untrained("pose")
    plant(monkeypatch, file, old, new)
    with pytest.raises(trtfit.Refused, match=message):
        convert()
