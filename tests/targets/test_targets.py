"""Targets by name."""

import pytest

from trtfit import BadInput, targets
from trtfit.cli import main
from trtfit.targets import default


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("jetpack-4.4", "7.1"),
        ("jetpack-4.5.1", "7.1"),
        ("jetpack-4.6", "8.0"),
        ("JetPack-4.6.4", "8.2"),
        ("jetpack-5.1.2", "8.5"),
        ("jetpack-6.2", "10.3"),
        ("jetpack-7.2", "10.16"),
        ("trt-8.5.2.2", "8.5"),
        ("trt-10", "10.0"),
        ("trt-10.7", "10.3"),
        ("trt-11.1", "11.0"),
        ("rtx", "rtx"),
    ],
)
def test_a_name_gives_its_tensorrt(name, version):
    assert targets.find(name).version == version


@pytest.mark.parametrize(
    "request_",
    [("jetpack-4.3",), ("jetpack-4.7",), ("trt-7.0",), ("trt-12",), ("",), ("rtx", "nano"), ("trt-8.5", "pi")],
)
def test_unknown_and_impossible_targets_are_refused(request_):
    with pytest.raises(BadInput):
        targets.find(*request_)


def test_the_default_is_this_machines_else_the_strictest(monkeypatch):
    monkeypatch.setattr(default, "this_target", lambda: ("jetpack-5.1", "orin-nx"))
    assert str(default.choose(None)) == "jetpack-5.1 (TensorRT 8.5, Jetson Orin NX)"
    assert default.choose(None, "nano").name == "jetpack-4.4"
    monkeypatch.setattr(default, "this_target", lambda: None)
    assert default.choose(None).name == "trt-7.1"


def test_every_listed_target_can_be_asked_for(capsys):
    assert main(["targets"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.split("\n\n")[0].splitlines()[1:]]
    assert {"jetpack-4.4", "jetpack-7.2", "trt-7.1", "trt-11", "rtx"} <= set(listed)
    assert [targets.find(name) for name in listed] == list(targets.TARGETS)
