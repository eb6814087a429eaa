"""`trtfit.pyz build` with real TensorRT on a GPU, when things go wrong."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import plain_build

from trtfit.board.building.buildlog import Digest
from trtfit.board.device.memory import resident
from trtfit.core.bundle import sha256

pytestmark = pytest.mark.engine("sample-efficient", "fp32")


@pytest.fixture
def bundle(built, tmp_path):
    copy = tmp_path / "bundle"
    shutil.copytree(str(built), str(copy), ignore=shutil.ignore_patterns("engines"))
    return copy


def kill_above(limit_mb, process):
    """Does the out-of-memory killer's work, since a test cannot count on being allowed a cgroup."""
    while process.poll() is None:
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                pid, parent = int(stat.parent.name), int(stat.read_text().rpartition(")")[2].split()[1])
                if process.pid in (pid, parent) and resident(pid) > limit_mb:
                    os.kill(pid, signal.SIGKILL)
            except (OSError, IndexError):
                continue
        time.sleep(0.02)


def run(*words, limit_mb=None):
    """The exit status, all that was printed, and the longest silence in seconds."""
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process:
        if limit_mb:
            threading.Thread(target=kill_above, args=(limit_mb, process), daemon=True).start()
        lines = [("", time.monotonic())] + [(line, time.monotonic()) for line in process.stdout]
    text = "".join(line for line, _ in lines)
    print(text)
    return process.returncode, text, max([b[1] - a[1] for a, b in zip(lines, lines[1:])], default=0)


def test_under_a_limit_that_kills_a_plain_build_it_ends_well(built, bundle):
    plain = (plain_build.__file__, bundle / "model.onnx")
    limit = json.loads(next(built.glob("engines/fp32-*.json")).read_text())["peak_mb"] * 3 // 4
    assert run(*plain, limit_mb=limit)[0] == -signal.SIGKILL
    status, text, silence = run(bundle / "trtfit.pyz", "build", "--precision", "fp32", limit_mb=limit)
    print("limit {} MB, status {}, longest silence {:.1f} s".format(limit, status, silence))
    assert (status, True) in [(0, "gives the original's answers" in text), (1, "memory" in text.split("error:")[-1])]
    assert len(list(bundle.glob("engines/*.engine"))) == (status == 0) and silence < 5


def test_a_plugin_with_wrong_answers_falls_back_to_the_runtimes_nms(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    field = b"iou_threshold\x15"  # an attribute's name, and the tag of its float
    for name in (manifest["variants"][0]["file"], manifest["variants"][0]["nms_stage"]):
        before, found, after = (bundle / name).read_bytes().partition(field)
        assert found
        (bundle / name).write_bytes(before + field + struct.pack("<f", 0.999) + after[4:])
        manifest["hashes"][name] = sha256(bundle / name)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    status, text, silence = run(bundle / "trtfit.pyz", "build", "--precision", "fp32")
    assert status == 0 and silence < 5 and "gives the original's answers" in text
    assert "while trying the NMS stage, its answers are wrong" in text and "Falling back" in text


def test_an_unchanged_bundle_is_not_built_again(built):
    status, text, _ = run(built / "trtfit.pyz", "build", "--precision", "fp32")
    assert status == 0 and "up to date" in text and "building" not in text


def test_the_log_counts_the_layers(built):
    log = next(built.glob("engines/fp32-*.log")).read_text(encoding="utf-8", errors="replace")
    digest, counts = Digest(), []
    for line in re.split(r"\[trtfit\] (?:building|saving)\n", log)[1].splitlines():
        digest.read(line)
        counts.append(digest.layers)
    seen = [count for count in counts if count and count[0]]
    assert seen == sorted(seen) and len(set(seen)) > seen[-1][1] * 0.8 and seen[-1][0] == seen[-1][1]


def test_doctor_finds_the_gpu(built):
    status, text, _ = run(built / "trtfit.pyz", "doctor")
    assert status == 0 and "compute capability" in text and "EfficientNMS_TRT" in text and "--target " in text


@pytest.mark.engine("sample-deepstream", "fp32")
def test_a_consumers_engine_is_proved_and_put_in_its_place(built):
    status, text, _ = run(built / "trtfit.pyz", "build", "--precision", "fp32")
    assert status == 0 and "gives the original's answers" in text and "does not work here" not in text
    assert len(list(built.glob("model.onnx_b1_gpu0_*.engine"))) == 1
