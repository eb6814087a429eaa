"""`trtfit build` with the real TensorRT-RTX builder, which needs no GPU."""

import random
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import plain_build

import trtfit
from trtfit.board.building import onnx_file
from trtfit.board.building.host import Host
from trtfit.board.device import adapter
from trtfit.board.device.adapter import precision
from trtfit.board.device.adapter.compiling import Compiler, Recipe, Resources
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.manifest import NMS_FORMS
from trtfit.core.facts.jetson import dotted
from trtfit.targets.tensorrt import LINES, RTX

SAMPLE = Path(trtfit.__file__).parent / "sample/shapes_ssd.onnx"
needs_rtx = pytest.mark.skipif(adapter.installed() != "tensorrt_rtx", reason="needs the rtx extra, and only that")


def write_model(path, shape="1,8,16,16", channels=8, **saving):
    graph = f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ y = Conv(x, w) }}"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]> ' + graph)
    weights = np.random.default_rng(0).normal(size=(channels, int(shape.split(",")[1]), 3, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path, **saving)
    return path


def python(*words, **options):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **options)


@needs_rtx
def test_a_bundle_builds_from_its_own_zip_and_only_once(tmp_path):
    bundle = tmp_path / "größe ssd"
    trtfit.convert(SAMPLE, bundle, target="rtx", batch=(1, 2, 4))
    first, second = (python(bundle / "trtfit.pyz", "build", "--batch", "2", "--nms", "none", cwd="/") for _ in range(2))
    assert first.returncode == 0 and "Falling back" not in first.stderr, first.stderr
    assert Path(first.stdout.strip()).stat().st_size > 100_000
    assert ("NOT PROVED" in first.stderr) == ("no GPU" in first.stderr)
    assert second.stdout == first.stdout and "up to date" in second.stderr and "parsing" not in second.stderr


@needs_rtx
def test_a_plugin_bundle_for_another_target_falls_back_and_its_advice_runs_as_pasted(tmp_path, capsys):
    flags = {"board": "xavier-nx", "nms": "efficient", "score_threshold": 0.4, "batch": (1, 2, 3)}
    trtfit.convert(SAMPLE, tmp_path / "b", target="jetpack-5.1", **flags)
    assert trtfit.build(tmp_path / "b").is_file()
    report = capsys.readouterr().err
    assert "--target rtx" in report and "has no EfficientNMS_TRT" in report
    (command,) = (shlex.split(line) for line in report.splitlines() if "trtfit convert" in line)
    pasted = python("-m", *command, cwd=tmp_path)
    assert pasted.returncode == 0, pasted.stderr
    manifest = open_bundle(tmp_path / "b").manifest
    assert (manifest.target, manifest.selection.score_threshold, manifest.variants[0].batch) == ("rtx", 0.4, (1, 2, 3))


@needs_rtx
def test_a_strongly_typed_fused_engine_ends_at_the_maps_in_fp16(tmp_path):
    bundle = open_bundle(trtfit.convert(SAMPLE, tmp_path / "b", target="rtx", nms="none", precision="fp16"))
    trt, fusion, graph = adapter.import_tensorrt(), bundle.manifest.fusion, bundle.checked("model.onnx")
    logger = trt.Logger(trt.Logger.ERROR)
    compiler = Compiler(trt, logger, trt.Builder(logger))
    compiler.parse(graph)
    compiler.configure(Recipe(graph, "fp16", maps=fusion.maps), Resources(256))
    outputs = map(compiler._network.get_output, range(compiler._network.num_outputs))
    found = [(each.name, tuple(each.shape)[1:], each.dtype) for each in outputs]
    assert found == [(name, shape, trt.float16) for name, shape in zip(fusion.maps, fusion.shapes, strict=True)]
    assert compiler.build() is not None


@pytest.mark.parametrize("line", [*LINES, RTX], ids=lambda line: "rtx" if line.rtx else dotted(line.version))
def test_the_board_knows_which_nms_forms_convert_takes(line):
    host = Host(adapter.Library(dotted(line.version), line.rtx, line.strongly_typed))
    assert set(filter(host.has_nms, NMS_FORMS)) == set(line.nms_forms)
    assert host._replace(integrated=True, capability=(5, 3)).has_nms("efficient") == (
        "efficient" in line.nms_forms and not line.efficient_nms_needs_big_gpu
    )


@needs_rtx
def test_a_bare_file_with_open_sizes_and_its_weights_apart(tmp_path):
    saving = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    model = write_model(tmp_path / "m.onnx", "N,8,H,W", **saving)
    with pytest.raises(trtfit.BadInput, match=r"\?x8x\?x\?.*--size"):
        trtfit.build(model)
    engine = trtfit.build(model, size=(32, 16), batch=2)
    (tmp_path / "weights.bin").write_bytes((tmp_path / "weights.bin").read_bytes()[::-1][3:] + b"\0\0\0")
    assert trtfit.build(model, size=(32, 16), batch=2) != engine
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(trtfit.BadInput, match="weights.bin, which is not beside it"):
        trtfit.build(model, size=(32, 16))


@needs_rtx
def test_a_bare_files_own_precision_is_the_only_one_for_a_strongly_typed_builder(tmp_path):
    graph = "g (float16[1,2] x) => (float16[1,2] y) <float16[2] w = {15360, 16384}> { y = Mul(x, w) }"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]> ' + graph), tmp_path / "half.onnx")
    assert trtfit.build(tmp_path / "half.onnx").name.startswith("half-fp16-")
    with pytest.raises(trtfit.Refused, match="trtfit convert /.*/m.onnx -o m-bundle --target rtx --precision fp16"):
        trtfit.build(write_model(tmp_path / "m.onnx"), precision="fp16")


@needs_rtx
def test_a_raw_export_is_refused_with_its_cause_and_the_way_out(tmp_path):
    with pytest.raises(trtfit.Refused, match="(?s)parser refuses.*trtfit convert /.*/shapes_ssd.onnx .* --target rtx"):
        trtfit.build(shutil.copy(SAMPLE, tmp_path), size=(160, 160))
    assert not list(tmp_path.glob("engines/*.engine"))


@needs_rtx
def test_a_limit_at_which_a_plain_build_dies_ends_in_a_clear_refusal(tmp_path):
    model = write_model(tmp_path / "m.onnx", "1,1024,8,8", channels=2048)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (260 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    assert python(plain_build.__file__, model, preexec_fn=limit).returncode != 0
    result = python("-m", "trtfit", "build", model, preexec_fn=limit)
    assert result.returncode == 1 and "It does not fit" in result.stderr and "Traceback" not in result.stderr
    assert result.stderr.count("Trying again") == 2 and not list(tmp_path.glob("engines/*.engine"))


@pytest.mark.parametrize("content", [b"", b"<html>", SAMPLE.read_bytes()[:5000], b"\x08\x01" * 3_000_000], ids=len)
def test_a_file_that_is_no_onnx_is_bad_input(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(trtfit.BadInput, match="not an ONNX file"):
        trtfit.build(tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_the_outline_agrees_with_onnx_and_survives_damage(tmp_path):
    path = write_model(tmp_path / "m.onnx", "N,1,H,7", channels=1)
    assert onnx_file.outline(path) == ((("x", "raw", "float32", (-1, 1, -1, 7), "", ""),), (), None)
    whole, dice, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[dice.randrange(len(whole))] = dice.randrange(256)
        path.write_bytes(damaged)
        try:
            onnx_file.outline(path)
        except trtfit.BadInput:
            refused += 1
    assert refused > 30


@needs_rtx
def test_the_layers_held_in_fp32_are_the_whole_decode_of_a_really_parsed_graph(tmp_path):
    trtfit.convert(SAMPLE, tmp_path / "b", target="trt-10.3", nms="none")
    trt = adapter.import_tensorrt()
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(str(tmp_path / "b/model.onnx"))
    held = precision.fp32_layers(trt, network)
    makers = {layer.get_output(0).name: layer for layer in map(network.get_layer, range(network.num_layers))}
    entries = {layer.get_input(i).name for layer in held for i in range(layer.num_inputs) if layer.get_input(i)}
    entries -= {layer.get_output(0).name for layer in held}

    def from_picture(name):
        maker = makers.get(name)
        return maker is None or (maker.num_inputs > 0 and from_picture(maker.get_input(0).name))

    assert makers["boxes"] in held and all(layer.type != trt.LayerType.CONVOLUTION for layer in held)
    assert entries and all(map(from_picture, entries)), "a constant would be rounded on its way into the decode"
