"""What users' programs and stored bundles rely on. These lists only ever grow."""

import inspect
import json
import pickle
from pathlib import Path

import pytest
from support.answers import assert_extras_alike, assert_same

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import PROBE, open_bundle
from trtfit.core.bundle import manifest as manifests
from trtfit.core.bundle.probe import load_probe
from trtfit.core.steps.gathering import to_detections

FORMAT_1 = Path(__file__).parent / "data" / "format-1"
ARGUMENTS = {
    "convert": "model output target board consumer nms images labels size batch precision max_loss score_threshold "
    "iou_threshold weights head channels mean std fit fill best_class_only antialias class_agnostic expect trust "
    "proposals",
    "build": "bundle_or_onnx precision nms batch size dla memory_mb rebuild fuse",
    "load": "bundle backend precision threshold",
    "Detection": "box score class_id label",
}
FLAGS = {
    "demo": "--output --target",
    "check": "--target --json",
    "convert": "--output --target --board --for --nms --images --labels --size --batch --precision --max-loss "
    "--score-threshold --iou-threshold --weights --head --channels --mean --std --fit --fill "
    "--best-class --every-class --antialias --no-antialias --class-agnostic --expect --trust --proposals",
    "eval": "--annotations --images --original --detections --backend --precision --threshold --limit --json "
    "--split --trust",
    "build": "--precision --nms --batch --size --dla --memory --rebuild --output --fuse --no-fuse",
    "run": "--backend --precision --threshold --json --draw --frames --classes --show --reconnect",
    "bench": "--backend --precision --threshold --size --seconds --json",
    "deploy": "--to --python --ssh-config --output --target --board --for --precision --images --trust",
    "engines": "--remove-stale",
    "heads": "",
    "targets": "",
    "explain": "--json",
    "doctor": "",
}


def test_the_public_names():
    assert set(trtfit.__all__) == {*ARGUMENTS, "TrtfitError", "BadInput", "Refused", "__version__"}
    assert (trtfit.Refused.exit_code, trtfit.BadInput.exit_code) == (1, 2)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_public_arguments(name):
    assert list(inspect.signature(getattr(trtfit, name)).parameters) == ARGUMENTS[name].split()


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert {"--help", *FLAGS[command].split()} <= set(capsys.readouterr().out.replace(",", " ").split())


def test_the_imports_of_a_users_copy_of_the_triton_client():
    from trtfit.board.errors import BadInput
    from trtfit.board.pictures import note_skipped, pictures_in, read_picture
    from trtfit.board.preprocess import prepare, to_picture
    from trtfit.board.spec import InputSpec

    assert BadInput is trtfit.BadInput
    assert all(map(callable, (note_skipped, pictures_in, read_picture, prepare, to_picture, InputSpec)))


def test_a_stored_pickle_of_a_detection():
    stored = b"ctrtfit.board.spec\nDetection\n((I1\nI2\nI3\nI4\ntF0.5\nI7\nVcat\ntR."
    assert type(found := pickle.loads(stored)) is trtfit.Detection and found == ((1, 2, 3, 4), 0.5, 7, "cat")


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return len(whole) == len(part) and all(map(holds, whole, part)) if isinstance(part, list) else whole == part


def test_a_bundle_of_format_1_opens_whole_and_gives_its_recorded_answers():
    bundle = open_bundle(FORMAT_1)
    stored = json.loads((FORMAT_1 / "manifest.json").read_text())
    assert stored["format"] == 1 and holds(json.loads(manifests.dumps(bundle.manifest)), stored)
    for name in stored["hashes"]:
        bundle.checked(name)
    probe, manifest = load_probe(bundle.checked(PROBE)), bundle.manifest
    expected = to_detections(probe.detections, manifest.input, manifest.classes, *probe.picture.shape[1::-1])
    assert expected
    assert_same(trtfit.load(FORMAT_1, backend="onnxruntime")(probe.picture), expected)


@pytest.mark.parametrize(("version", "recorded"), [(2, "prototypes"), (3, "proposed")])
def test_a_bundle_of_a_later_format_opens_whole_and_gives_its_recorded_masks(version, recorded):
    folder = FORMAT_1.with_name(f"format-{version}")
    bundle, stored = open_bundle(folder), json.loads((folder / "manifest.json").read_text())
    assert stored["format"] == version and holds(json.loads(manifests.dumps(bundle.manifest)), stored)
    for name in stored["hashes"]:
        bundle.checked(name)
    probe, expected = load_probe(bundle.checked(PROBE)), json.loads(folder.with_suffix(".json").read_text())
    found = trtfit.load(folder, backend="onnxruntime")(probe.picture)
    assert expected and getattr(probe, recorded) is not None
    assert_same(found, expected)
    assert_extras_alike(found, expected, pixels=0.01, mask_iou=0.995)
