"""The engine for other programs, and `trtfit engines`."""

import json

import pytest
from support.build_rig import ORIN, Rig, fault, with_plugin

from trtfit.core.bundle import sha256
from trtfit.core.spec import InputSpec


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def published(rig):
    return sorted(path.name for path in rig.bundle.glob("model.engine*"))


def test_it_is_the_last_builds_engine_and_only_a_proved_one(rig):
    rig.write_bundle(with_plugin((1, 4, 8)), input=InputSpec(64, 64, "bgr", (2.0, 2.0, 2.0), fit="letterbox"))
    rig.build()
    rig.build("--nms", "none", "--precision", "fp16", "--batch", "1")
    told = json.loads((rig.bundle / "model.engine.json").read_text())
    assert (rig.bundle / "model.engine").read_text().startswith("engine of none.onnx")
    assert (told["sha256"], told["precision"], told["nms"]) == (sha256(rig.bundle / "model.engine"), "fp16", "none")
    assert told["inputs"][0]["shape"] == [1, 3, 64, 64] and told["batch"]["max"] == 1
    assert told["preprocessing"]["fit"] == "letterbox" and not {"scale", "channels"} & set(told["preprocessing"])
    rig.script(verdict={"unproved": "the probe shows nothing"})
    assert "model.engine was removed" in rig.build("--rebuild").stderr and not published(rig)


def test_it_goes_when_a_newer_proof_finds_it_wrong(rig):
    rig.build("--nms", "none")
    assert published(rig) == ["model.engine", "model.engine.json"]
    (record,) = rig.bundle.glob("engines/fp32-*.json")
    record.write_text(json.dumps(dict(json.loads(record.read_text()), proof="an earlier one")))
    rig.script(fault("prove", "a box is off"))
    assert rig.build("--nms", "none").returncode == 1 and not published(rig)


def test_the_users_own_file_of_that_name_stays(rig):
    (rig.bundle / "model.engine").write_text("from trtexec")
    assert "is not trtfit's" in rig.build().stderr
    assert (rig.bundle / "model.engine").read_text() == "from trtexec" and published(rig) == ["model.engine"]


def test_only_engines_that_will_not_be_used_again_are_removed(rig):
    def build(weights, version, multiprocessors):
        rig.write_bundle(weights=weights)
        rig.script(version=version, gpu=ORIN + [multiprocessors], padding=len(rig.engines()))
        return rig.build("--nms", "none").stdout.strip().rpartition("/")[2]

    def listed(*words):
        return {
            line.split()[0]: line.partition("MB  ")[2]
            for line in rig.run("engines", rig.bundle, *words).stdout.splitlines()
        }

    retrained, other_power_mode, upgraded = build("old", "8.5.2", 8), build("", "8.5.2", 4), build("", "8.4.1", 8)
    (rig.bundle / "engines" / "mine.engine").write_text("the user's")
    rig.script(gpu=None)
    assert listed()[upgraded] == "proved; it is model.engine"
    rig.script(gpu=ORIN + [8])
    assert listed() == {
        retrained: "stale: it is from another conversion",
        other_power_mode: "proved",
        upgraded: "stale: it is for tensorrt-8.4.1-orin-sm8.7; it is model.engine",
    }
    assert len(rig.engines()) == 4 and listed("--remove-stale")[retrained].startswith("removed")
    assert {path.name for path in rig.engines()} == {other_power_mode, "mine.engine"} and not published(rig)
