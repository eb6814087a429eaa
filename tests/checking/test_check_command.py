"""`trtfit check`, and `convert` on models that are no detector, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import onnx_ir as ir
import pytest
from support.small_graphs import assert_fit_for, assert_same, parse, random_feeds, run

import trtfit
from trtfit import raw_fitting, targets
from trtfit.cli import main
from trtfit.rules.catalogue import new_activation

SAMPLE = Path(trtfit.__file__).parent / "sample" / "shapes_ssd.onnx"
THREE_MISH = "(float[N,3,H,W] x) => (float[N,3,H,W] y) { a = Mish(x) b = Mish(a) y = Mish(b) }"
NON_ZERO = "(float[9] x) => (int64[1,N] y) { y = NonZero(x) }"


@pytest.fixture
def saved(tmp_path):
    def save(opset, text):
        ir.save(parse(opset, text), tmp_path / "my model.onnx")
        return tmp_path / "my model.onnx"

    return save


@pytest.fixture
def command(capsys):
    def call(*words):
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return call


def test_findings_are_grouped_and_end_with_the_next_command(saved, command):
    code, out, _ = command("check", saved(18, THREE_MISH), "--target", "jetpack-4.6")
    assert code == 1
    assert out.count("[new-activation]") == 1
    for part in ("and 2 more", "could not find plugin Mish version 1", "TensorRT 10.0 (JetPack 6.1)", "exactly"):
        assert part in out
    assert out.splitlines()[-1].startswith("Next: trtfit convert '")
    assert out.endswith("--target jetpack-4.6 --size 640x640\n")


def test_json(saved, command):
    report = json.loads(command("check", saved(13, NON_ZERO), "--target", "trt-8.2", "--json")[1])
    assert (report["verdict"], report["converts"]) == ("blocked", False)
    expected = {
        "rule": "missing-operator",
        "kind": "refused",
        "fixed_in": "8.5",
        "fixed_in_jetpack": "5.1",
        "repair": "no",
    }
    assert expected.items() <= report["findings"][0].items()


def test_all_targets_make_a_table(saved, command):
    code, out, _ = command("check", saved(18, THREE_MISH), "--target", "all")
    verdicts = {words[0]: words[2] for words in map(str.split, out.splitlines()[1:-2])}
    assert code == 0
    assert list(verdicts) == [target.name for target in targets.TARGETS]
    assert (verdicts["trt-8.6"], verdicts["trt-10.0"]) == ("blocked", "passes")


def test_says_unknown_where_the_facts_end(saved, command):
    path = saved(11, "(float[9] x, int32[2] i) => (float[2] y) { y = Gather(x, i) }")
    code, out, _ = command("check", path, "--target", "trt-7.1")
    assert (code, "Verdict: unknown" in out) == (0, True)


@pytest.mark.parametrize(
    "text",
    [
        "(float[9] x) => (float[9] y) { y = Add(x, nothing) }",
        "(float[9] x) => (float[9] y) { y = Cast(x) }",
        "(float[9] x) => (float[9] y) { c = Constant() y = Add(x, c) }",
        '(float[9] x) => (float[9] y) { y = Softmax<axis="last">(x) }',
        "(float[9] x) => (float[9] y) { z = Relu(x) }",
    ],
)
def test_a_malformed_graph_is_bad_input(saved, command, text):
    code, out, err = command("check", saved(13, text), "--target", "trt-7.1")
    assert (code, out) == (2, "")
    assert "Export the model again" in err


@pytest.mark.parametrize("target", ["trt-7.1", "trt-8.2", "trt-8.5", "rtx"])
@pytest.mark.slow(keep=1)
def test_a_detector_is_cured_by_convert_and_what_that_writes_passes(tmp_path, command, target):
    code, out, _ = command("check", SAMPLE, "--target", target)
    assert (code, "`convert` cures every blocker: it drops" in out) == (1, True)
    for graph in trtfit.convert(SAMPLE, tmp_path / "bundle", target=target).glob("*.onnx"):
        assert json.loads(command("check", graph, "--target", target, "--json")[1])["verdict"] == "passes"


@pytest.mark.parametrize(("batch", "first"), [(None, 1), (3, 3), ((1, 2, 4), "batch")])
def test_convert_fixes_open_sizes_and_the_batch(saved, tmp_path, batch, first):
    bundle = trtfit.convert(saved(18, THREE_MISH), tmp_path / "bundle", target="trt-7.1", size=(6, 4), batch=batch)
    assert [str(size) for size in ir.load(bundle / "model.onnx").graph.outputs[0].shape] == [str(first), "3", "4", "6"]


def test_convert_asks_for_an_open_size(saved, tmp_path):
    with pytest.raises(trtfit.BadInput, match="--size"):
        trtfit.convert(saved(18, THREE_MISH), tmp_path / "bundle", target="trt-7.1")


def test_a_wrong_repair_is_caught(monkeypatch):
    monkeypatch.setattr(new_activation, "_odd_part_of_gelu", lambda node, write: write.op("Erf", node.inputs[0]))
    with pytest.raises(trtfit.Refused, match="the output 'y' should be"):
        raw_fitting.fit(parse(20, "(float[9] x) => (float[9] y) { y = Gelu(x) }"), targets.find("trt-7.1"), None, None)


def test_local_functions_are_written_out(tmp_path, command):
    text = """<ir_version: 9, opset_import: ["" : 18, "own" : 1]> g (float[9] x) => (float[9] y) { y = own.Twice(x) }
    <domain: "own", opset_import: ["" : 18]> Twice (a) => (c) { b = Mish(a) c = Mish(b) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    code, out, _ = command("check", tmp_path / "model.onnx", "--target", "trt-8.2")
    assert (code, "Twice is a local function" in out, "Mish" in out) == (1, True, True)
    bundle = trtfit.convert(tmp_path / "model.onnx", tmp_path / "bundle", target="trt-8.2")
    assert_fit_for(ir.load(bundle / "model.onnx"), targets.find("trt-8.2"))


# The users' reports that were reduced to small graphs: the rule that names the cause, and where it is gone.
REPORTS = {
    "uint8_input": ("uint8", "8.5"),
    "squeeze_axes_input": ("squeeze-axes", "8.0"),
    "split_sizes_input": ("split-sizes", "8.0"),
    "reduce_axes_input": ("reduce-axes", "10.0"),
    "softmax_middle_axis": ("softmax-axis", "8.0"),
    "resize_computed_scales": ("computed-operand", "8.4"),
    "resize_tf_nearest": ("resize-mode", None),
    "topk_computed_k": ("computed-operand", "8.6"),
    "topk_smallest": ("top-k-form", "8.5"),
    "topk_index_mod": ("mod", "8.5"),
    "float_range": ("float-range", "8.4"),
    "scatter_slice_assign": ("scatter", "8.2"),
    "if_on_shape": ("if-condition", "8.0"),
    "pad_channels_last": ("pad-form", "8.0"),
    "layer_norm": ("layer-norm", "8.6"),
    "new_activations": ("new-activation", "10.0"),
    "nonzero": ("missing-operator", "8.5"),
}


@pytest.mark.parametrize("name", REPORTS)
def test_reported_case(shared, tmp_path, command, name):
    path, (rule, fixed_in) = shared / "cases" / f"{name}.onnx", REPORTS[name]
    code, out, _ = command("check", path, "--target", "trt-7.1", "--json")
    found = [finding["fixed_in"] for finding in json.loads(out)["findings"] if finding["rule"] == rule]
    assert (code, fixed_in in found) == (1, True)
    for report in json.loads(command("check", path, "--target", "all", "--json")[1])["targets"]:
        version = targets.find(report["target"]).tensorrt.version
        overruled = report["target"] == "rtx" and name in ("nonzero", "uint8_input")  # by its real parser
        if fixed_in and version >= tuple(map(int, fixed_in.split("."))) and not overruled:
            assert report["verdict"] != "blocked", report

    code, _, err = command("convert", path, "-o", tmp_path / "bundle", "--target", "trt-7.1")
    if name == "nonzero":
        assert (code, "JetPack 5.1" in err, (tmp_path / "bundle").exists()) == (1, True, False)
        return
    original, repaired = ir.load(path), ir.load(tmp_path / "bundle" / "model.onnx")
    assert_fit_for(repaired, targets.find("trt-7.1"))
    assert [value.name for value in repaired.graph.outputs] == [value.name for value in original.graph.outputs]
    assert_same(run(original, random_feeds(original)), run(repaired, random_feeds(original)))


def test_a_fresh_process_spares_sympy_and_can_still_use_it(saved):
    script = (
        "import sys; from trtfit.cli import main; main(sys.argv[1:]); assert 'sympy' not in sys.modules;"
        "import onnx_ir; print((onnx_ir.SymbolicDim('max(n, 3)') + 1).evaluate({'n': 9}))"
    )
    words = ["check", str(saved(18, THREE_MISH)), "--target", "trt-7.1"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "10"
