"""`deploy` through a real ssh and sshd, to boards with the Python that $TRTFIT_TEST_BOARD_PYTHON names."""

import os
import signal

from support.build_rig import alive, fault, wait_for
from support.fleet import row_of
from support.sample import MODEL

from trtfit.board.remote.wire import CHUNK

ODD = """it's "my" $(touch pwned) `touch pwned`; modèle"""


def test_a_model_reaches_one_board_while_its_twin_gives_wrong_answers(networked):
    good = networked.board("good", computes=True)
    bad = networked.board("bad", computes=True, shift=0.05)
    result = networked.deploy(MODEL, "good", "bad", "--nms", "none", "--to", ODD)
    assert result.returncode == 1 and result.stderr.count("Writing the TensorFlow SSD for trt-8.5") == 1
    assert row_of(result, "good")[:3] == ["good", "trt-8.5", "FP32"]
    networked.assert_serves_the_sample(result, "good", good.home / ODD)
    assert "failed" in row_of(result, "bad")
    assert "bad: The other board's engine does not serve here" in result.stderr
    assert "bad: error: the build failed: while proving, its answers are wrong" in result.stderr
    assert os.listdir(bad.home / ODD) == [".deploy"] and not list(networked.folder.rglob("pwned"))


def test_connections_cut_during_the_copy_and_during_the_build_lose_nothing(networked, pc):
    board, sshd = networked.board("nano"), networked.sshd
    working = board.home / "my bundle"
    board.bundle.rename(working)
    before = (working / "model.onnx").read_text()
    pc.write_bundle(weights="w" * 2 * CHUNK, nms="none")
    size = sum(path.stat().st_size for path in pc.bundle.iterdir())

    sshd.cut_after = size - CHUNK // 2
    result = networked.deploy(pc.bundle, "nano")
    assert result.returncode == 1 and "nano: error: the connection was lost" in result.stderr and not board.builds()

    board.script(fault("build", "freeze"))
    sshd.uploaded, process = 0, networked.start(pc.bundle, "nano")
    builder = board.child_at("build")
    assert sshd.uploaded < 1.5 * CHUNK
    sshd.cut()
    assert networked.finish(process).returncode == 1
    assert alive(builder) and (working / "model.onnx").read_text() == before

    log = networked.folder / "progress"
    with log.open("w") as file:
        process = networked.start(pc.bundle, "nano", stderr=file)
    wait_for(lambda: "Picking up" in log.read_text() and "] building" in log.read_text())
    os.kill(builder, signal.SIGCONT)
    assert "proved" in process.communicate(timeout=60)[0] and process.returncode == 0
    assert len(board.builds()) == 1 and (working / "model.onnx").read_bytes() == (pc.bundle / "model.onnx").read_bytes()


def test_the_host_key_check_is_the_users_own(networked, pc):
    board = networked.board("nano")
    (networked.sshd.folder / "known_hosts").write_text("")
    result = networked.deploy(pc.bundle, "nano")
    assert result.returncode == 1 and "nano: Host key verification failed" in result.stderr
    assert "could not log in" in result.stderr and not os.listdir(board.home)
