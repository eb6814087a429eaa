"""What `check` says of `convert` is what `convert` then does, and the command that it prints runs as pasted."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from support.small_graphs import parse

import trtfit
from trtfit.cli import main
from trtfit.graph.builder import Builder

SAMPLE = Path(trtfit.__file__).parent / "sample" / "shapes_ssd.onnx"
OPEN = "(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Mish(x) }"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(capsys):
    def call(model, *flags):
        if isinstance(model, ir.Model):
            ir.save(model, "-my model.onnx")
        capsys.readouterr()
        main(["check", "./-my model.onnx" if isinstance(model, ir.Model) else str(model), *flags, "--json"])
        return json.loads(capsys.readouterr().out)

    return call


def converts(report):
    return main(["convert", str(Path(report["model"]).absolute()), "-o", "bundle", "--target", report["target"]]) == 0


def ssd_with(edit):
    """The sample SSD, with `edit` between its first convolution and the rest."""
    model = ir.load(SAMPLE)
    value = next(node for node in model.graph if node.op_type == "Conv").outputs[0]
    uses, edited = value.uses(), edit(Builder(model.graph, "edit/"), value)
    for node, index in uses:
        node.replace_input_with(index, edited)
    model.graph.sort()
    return model


def test_a_detector_whose_network_cannot_be_repaired_is_not_promised(check):
    def quantised(build, value):
        grid = (0.05, np.array(77, np.uint8))
        return build.op("DequantizeLinear", build.op("QuantizeLinear", value, *grid), *grid)

    report = check(ssd_with(quantised), "--target", "trt-8.2")
    assert (report["converts"], converts(report)) == (False, False)
    assert "before quantisation" in report["convert_note"]
    repairs = {finding["rule"]: finding["repair"] for finding in report["findings"]}
    assert (repairs["quantization-form"], repairs["nms-form"]) == ("no", "exact")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("(float[3] x) => (float[3] y) { r = RandomUniformLike(x) y = Add(x, r) }", "random numbers"),
        ("(float[A,B,C,D] x) => (float[A,B,C,D] y) { y = Relu(x) }", "only two axes"),
        ("(float[6] x, int64[2] s) => (float[P,Q] y) { y = Reshape(x, s) }", "made-up inputs"),
        ("(float[2,3] x, float[2] z) => (float[2,3] y) { y = Add(x, z) }", "No runtime"),
    ],
)
def test_what_convert_refuses_on_every_target_is_not_promised(check, text, why):
    report = check(parse(13, text), "--target", "trt-8.6", *["--size", "4x4"] * ("A,B" in text))
    assert (report["converts"], converts(report), why in report["convert_note"]) == (False, False, True)


@pytest.mark.parametrize(
    ("flags", "size"),
    [(["--size", "8x6", "--board", "nano", "--head", "none"], [6, 8]), ([], [640, 640])],
)
def test_the_next_command_runs_as_pasted_with_the_users_flags(check, flags, size):
    words = shlex.split(check(parse(18, OPEN), "--target", "jetpack-4.6", *flags)["next"])
    assert set(flags) <= set(words)
    assert main(words[1:]) == 0
    assert list(ir.load("-my model-bundle/model.onnx").graph.inputs[0].shape)[2:] == size


def test_a_size_that_may_be_at_fault_leaves_it_open(check):
    model = parse(13, "(float[1,3,H,W] x) => (float[1,48] y) <int64[2] s = {1,48}> { y = Reshape(x, s) }")
    assert check(model, "--target", "trt-8.2")["converts"] is None
    assert check(model, "--target", "trt-8.2", "--size", "4x4")["converts"] is True


@pytest.mark.parametrize(
    ("name", "target", "rule", "words", "promised"),
    [
        ("int32_bias", "trt-8.6", "quantization-form", "reads INT32", True),
        ("quantised_detector", "trt-8.2", "quantization-form", "zero point", False),
        ("prelu_channel_slope", "trt-8.2", "shape-mismatch", "should be [8,1,1]", False),
        ("nms_box_coding", "trt-8.2", "box-coding", "box_coding=1", False),
    ],
)
def test_reported_model(shared, check, name, target, rule, words, promised):
    report = check(shared / "reports" / f"{name}.onnx", "--target", target)
    assert any(each["rule"] == rule and each["blocks"] and words in each["problem"] for each in report["findings"])
    assert (report["converts"], converts(report)) == (promised, promised)
