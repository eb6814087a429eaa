"""`deploy` with the scripted TensorRT, through an `ssh` that needs no server."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from support.build_rig import XAVIER, alive, fault, fusable, variant, wait_for
from support.fleet import row_of

from trtfit import Refused
from trtfit.board.remote.staging import Staging
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.deployment.display import Display
from trtfit.deployment.parcel import pack
from trtfit.packing.ownership import users_work
from trtfit.packing.pyz import archive

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".deploy" not in path.parts)
    return {path: path.read_bytes() for path in files}


def unpack(parcel, folder):
    for name, checksum in parcel.checksums.items():
        content = parcel.contents[checksum]
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())


def proofs(board):
    return [entry for entry in board.journal() if entry.get("phase") == "prove"]


def test_twins_share_the_fused_engine_too(fleet, pc):
    boards = [fleet.board(name, nvrtc=True) for name in ("builder", "twin")]
    pc.write_bundle((variant("model.onnx", "none"),), **fusable())
    assert fleet.deploy(pc.bundle, "builder", "twin").returncode == 0
    assert [len(board.builds()) for board in boards] == [2, 0]
    for board in boards:
        assert sum(entry.get("phase") == "prove fused" for entry in board.journal()) == 1
        assert len(list(board.home.glob("*/engines/*-fused-*.engine"))) == 1


def test_twins_share_a_build_and_each_proves_it_whatever_befalls_the_others(fleet, pc):
    broken, builder, twin = (fleet.board(name) for name in ("broken", "builder", "twin"))
    other = fleet.board("other", gpu=XAVIER)
    broken.script(fault("parse", "no importer", times=9))
    fleet.add("bare", PATH=without_python(fleet))
    result = fleet.deploy(
        pc.bundle, "bare", "broken", "builder", "twin", "other", "--precision", "fp16", "--nms", "none"
    )
    assert result.returncode == 1 and "bare: error: python3 did not start there" in result.stderr
    assert "failed" in row_of(result, "broken") and "failed" in row_of(result, "bare")
    assert [len(board.builds()) for board in (builder, twin, other)] == [
        1,
        0,
        1,
    ] and "other: Taking" not in result.stderr
    for name, board in (("builder", builder), ("twin", twin), ("other", other)):
        assert row_of(result, name)[2:4] == ["FP16", "proved"] and len(proofs(board)) == 1
        assert (board.home / "my bundle" / "model.engine").read_text().startswith("engine of none.onnx")


def without_python(fleet):
    (fleet.folder / "shell").mkdir()
    (fleet.folder / "shell" / "sh").symlink_to(shutil.which("sh"))
    return fleet.folder / "shell"


def test_a_working_bundle_gives_way_only_to_a_proved_one_and_keeps_the_users_files(fleet, pc):
    board = fleet.board("nano")
    there = board.home / "my bundle"
    assert fleet.deploy(pc.bundle, "nano").returncode == 0 and not list(users_work(there))
    (there / "notes.txt").write_text("mine")
    before = contents(there)

    again = fleet.deploy(pc.bundle, "nano")
    assert "Copied 0 of 5 files" in again.stderr and len(board.builds()) == 1 and contents(there) == before

    pc.write_bundle((variant("model.onnx", "none"),), weights="retrained")
    board.script(verdict={"unproved": "the probe shows nothing"})
    result = fleet.deploy(pc.bundle, "nano")
    assert result.returncode == 1 and row_of(result, "nano")[3::2] == ["NOT PROVED", "not installed"]
    assert "Copied 2 of 3 files" in result.stderr and contents(there) == before

    pc.write_bundle((variant("model.onnx", "none", consumer="triton", engine="triton/1/model.plan"),), weights="again")
    board.script()
    assert fleet.deploy(pc.bundle, "nano").returncode == 0
    assert board.builds()[0]["timings"] == ["model.onnx", "stage.onnx"]
    assert (there / "model.onnx").read_text() == "model.onnx again" and not (there / "none.onnx").exists()
    assert (there / "triton/1/model.plan").read_bytes() == (there / "model.engine").read_bytes()
    assert [name for name, _ in users_work(there)] == ["notes.txt"]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("manifest.json", "by hand in"), ("none.onnx", "by hand in"), ("model.engine", "by hand in"), ("", "is in use")],
)
def test_what_the_user_has_made_on_the_board_is_not_lost(pc, tmp_path, name, phrase):
    there, parcel = tmp_path / "there", pack(pc.bundle)
    there.mkdir()
    if name:
        unpack(parcel, there)
    edited = (there / name).read_text().replace("SSD", "mine") + " " if (there / name).is_file() else "mine"
    (there / (name or "thesis.tex")).write_text(edited)
    before = contents(there)
    with pytest.raises(Refused, match=f"{phrase}.*{name}"):
        Staging(None, str(there), parcel.checksums, {})
    assert contents(there) == before and not (there / ".deploy").exists()


def test_a_file_that_arrives_damaged_is_not_kept(pc, tmp_path):
    files = pack(pc.bundle).checksums
    staging = Staging(None, str(tmp_path / "there"), files, {})
    staging.put(b"model.onnx", files["model.onnx"], last=False)
    assert staging.lacking()[files["model.onnx"]] == 10
    with pytest.raises(Refused, match="damaged"):
        staging.put(b"?", files["model.onnx"], last=True)
    assert staging.lacking()[files["model.onnx"]] == 0


def test_a_full_disk_is_named_and_is_not_left_full(pc, tmp_path):
    files = pack(pc.bundle).checksums
    staging = Staging(None, str(tmp_path / "there"), files, {})
    partial = tmp_path / "there/.deploy/files" / (files["model.onnx"] + ".part")
    partial.symlink_to("/dev/full")
    with pytest.raises(Refused, match="there: No space left on device. Make room"):
        staging.put(b"model.onnx", files["model.onnx"], last=False)
    assert not partial.is_symlink()


def test_a_later_deploy_of_another_bundle_takes_over_and_a_failure_unseen_is_told(fleet, pc):
    board = fleet.board("nano")
    board.script(fault("build", "freeze", times=2), fault("prove", "a box is off", times=9))
    first = fleet.start(pc.bundle, "nano", "--nms", "none")
    builder = board.child_at("build")
    (board.stage / "journal").write_text("")

    pc.write_bundle(weights="retrained")
    second = fleet.start(pc.bundle, "nano", "--nms", "none")
    assert "a later `deploy`" in fleet.finish(first).stderr
    wait_for(lambda: not alive(builder))
    builder = board.child_at("build")
    second.send_signal(signal.SIGINT)
    interrupted = fleet.finish(second)
    assert interrupted.returncode == 130 and "go on" in interrupted.stderr and "was lost" not in interrupted.stderr

    os.kill(builder, signal.SIGCONT)
    wait_for((board.home / "my bundle/.deploy/build.result").exists)
    result = fleet.deploy(pc.bundle, "nano", "--nms", "none")
    assert result.returncode == 1 and "a box is off" in result.stderr and len(board.builds()) == 1


def test_a_stored_bundle_travels_with_todays_program_and_is_left_as_it_is(tmp_path):
    before, parcel = contents(FORMAT_1), pack(FORMAT_1)
    unpack(parcel, tmp_path)
    assert (tmp_path / "trtfit.pyz").read_bytes() == archive() != before[FORMAT_1 / "trtfit.pyz"]
    assert not list(users_work(tmp_path)) and contents(FORMAT_1) == before
    sent, stored = (json.loads((folder / "manifest.json").read_text()) for folder in (tmp_path, FORMAT_1))
    assert {key for key in sent if sent[key] != stored.get(key)} == {"hashes", "digest"}
    assert open_bundle(tmp_path).checked("model.onnx")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--", "-oProxyCommand=touch pwned"], "is no board's name"),
        (["nano;reboot"], "is no board's name"),
        (["nano:models"], "Give a folder with --to"),
        (["nano", "--ssh-config", "absent"], "absent is not a file"),
        (["nano", "--labels", "names.txt"], "--labels is for converting"),
        (["nano", "--no-antialias"], "--no-antialias is for converting"),
        (["nano", "--batch", "1:2:4"], "is for converting"),
        (["nano", "--to", ""], "--to is empty"),
        ([f"nano{number}" for number in range(101)], "up to 100 boards"),
        (["tampered"], "has changed since it was verified"),
    ],
)
def test_bad_input_is_refused_before_any_connection(fleet, pc, monkeypatch, capsys, words, phrase):
    monkeypatch.setenv("PATH", fleet.environment["PATH"])
    if words == ["tampered"]:
        (pc.bundle / "none.onnx").write_text("tampered")
    assert main(["deploy", str(pc.bundle), *words]) == 2
    printed = capsys.readouterr()
    assert phrase in printed.err and printed.err.count("\n") == 1 and not printed.out


def test_on_a_terminal_each_board_has_one_line_that_no_board_can_steer(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    display = Display()
    display.status("a", "building")
    display.status("b", "\x1b[2J")
    capsys.readouterr()
    display.tell("a", "Built.")
    assert capsys.readouterr().err == "\x1b[2F\x1b[Ja: Built.\na: building\nb: \\x1b[2J\n"
