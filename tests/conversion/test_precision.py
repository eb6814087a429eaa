"""FP16 and INT8: what is written, and that the gate stops a loss."""

import json

import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image
from support import sample
from support.rtx import build_with_rtx
from support.small_graphs import chain, clipped_chain

import trtfit
from trtfit import rules, targets
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.manifest import FP32_PREFIX
from trtfit.evaluation.coco import Dataset
from trtfit.graph import files
from trtfit.graph.builder import Builder
from trtfit.graph.evaluate import Session
from trtfit.lower.precision import calibration_cache, int8, placing


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "pictures"
    (folder.parent / "truth.json").write_text(json.dumps(sample.write_scenes(folder, 12)))
    return folder


def convolutions(bundle):
    return [node for node in files.load(bundle / "model.onnx").graph if node.op_type == "Conv"]


def detections(bundle):
    return trtfit.load(bundle, backend="onnxruntime")(sample.PICTURE)


def test_fp16_is_written_into_the_graph_but_not_into_the_decoder(tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="rtx", precision="fp16")
    graph = files.load(bundle / "model.onnx").graph
    assert {node.inputs[1].dtype for node in convolutions(bundle)} == {ir.DataType.FLOAT16}
    decoder = {value.dtype for node in graph if node.name.startswith(FP32_PREFIX) for value in node.inputs}
    assert ir.DataType.FLOAT16 not in decoder | {value.dtype for value in (*graph.inputs, *graph.outputs)}
    sample.assert_finds_the_shapes(detections(bundle))
    build_with_rtx(bundle / "model.onnx")


def test_tensors_that_overflow_stay_in_fp32(tmp_path):
    sample.save_with_detour(tmp_path / "loud.onnx", ("Mul", 2.0**20), ("Div", 2.0**20))
    bundle = trtfit.convert(tmp_path / "loud.onnx", tmp_path / "bundle", target="trt-11", precision="fp16")
    assert {"fp32/detour_Mul", "fp32/detour_Div"} <= {node.name for node in files.load(bundle / "model.onnx").graph}
    assert [repair.nodes for repair in open_bundle(bundle).manifest.repairs if repair.rule == "fp16-overflow"] == [2]
    sample.assert_finds_the_shapes(detections(bundle))


@pytest.mark.parametrize("target", ["jetpack-4.6", "rtx"])
@pytest.mark.slow(keep=1)
def test_int8_quantises_all_but_the_first_convolution_and_the_head(target, scenes, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target=target, precision="int8", images=scenes)
    convs = convolutions(bundle)
    floating = [node for node in convs if node.inputs[1].is_initializer()]
    assert convs[0] in floating and convs[-1] in floating and len(floating) < len(convs) / 2
    assert [variant.precision for variant in open_bundle(bundle).manifest.variants] == ["int8", "int8", None]
    sample.assert_finds_the_shapes(detections(bundle))
    if target == "rtx":
        build_with_rtx(bundle / "model.onnx")


@pytest.mark.slow
def test_a_stem_that_int8_would_slow_down_is_not_quantised(monkeypatch, scenes, tmp_path):
    def first_three(network):
        return set([node.inputs[0].name for node in network.graph if node.op_type == "Conv"][1:3])

    monkeypatch.setattr(placing, "slow_stem", first_three)  # the sample has no SiLU
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-5.1", precision="int8", images=scenes)
    assert [node.inputs[1].is_initializer() for node in convolutions(bundle)[:4]] == [True, True, True, False]


@pytest.mark.slow
def test_tensorrt_7_gets_a_calibration_cache_of_its_own_tensors(scenes, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-4.4", precision="int8", images=scenes)
    header, *lines = (bundle / open_bundle(bundle).manifest.calibration).read_text("utf-8").splitlines()
    scales = {line[:-10]: np.frombuffer(bytes.fromhex(line[-8:]), ">f4")[0] for line in lines}
    assert header.startswith("TRT-7") and scales
    assert set(scales) <= {value.name for node in convolutions(bundle) for value in (node.inputs[0], *node.outputs)}
    activations = [scale for name, scale in scales.items() if "Relu6" in name]
    assert pytest.approx(np.median(activations), rel=0.5) == 6 / 127


def test_the_cache_covers_all_between_quantised_convolutions_and_the_gate_rounds_what_is_not_fused():
    leaky, relu = (lambda build, x, kind=kind: build.op(kind, x) for kind in ("LeakyRelu", "Relu"))
    network, inputs = chain(leaky, leaky, relu, leaky, leaky, leaky)
    scales = int8.calibrate(network, inputs)
    del scales["step3"]  # as if it were spared
    scales = calibration_cache.with_tensors_between(network, scales, inputs)
    assert set(scales) == {"step0", "conv1", "step1", "conv2", "step2", "step4"}
    rounded = {node.inputs[0].name for node in int8.quantise(network, scales).graph if node.op_type == "QuantizeLinear"}
    assert rounded & set(scales) == set(scales) - {"conv2"}


def test_no_clip_is_left_where_tensorrt_would_move_a_quantiser_before_it(monkeypatch):
    network, inputs = clipped_chain()
    scales = int8.calibrate(network, inputs)
    quantised = int8.quantise(network, scales)
    kinds = [node.op_type for node in quantised.graph if node.op_type in ("Clip", "Relu", "Max", "Min")]
    assert kinds == ["Relu", "Max", "Min", "Max", "Min", "Clip"]  # the last is before the head, in floating point
    assert not rules.check(quantised, targets.find("trt-8.5"))
    monkeypatch.setattr(int8, "without_clip", lambda build, value, scale: value)
    monkeypatch.setattr(int8, "spell_out_clips", lambda build, graph: None)
    loud = {"picture": 3 * inputs[:1]}
    np.testing.assert_allclose(Session(quantised)(loud)[0], Session(int8.quantise(network, scales))(loud)[0], atol=1e-5)


@pytest.mark.parametrize(("loudness", "spared"), [(1, set()), (300, {"t1"})])
def test_int8_spares_a_tensor_with_one_loud_channel(loudness, spared):
    random, gains = np.random.default_rng(0), np.float32([loudness] + [1] * 7)
    weights = [np.linalg.qr(random.standard_normal((8, 8)))[0].astype(np.float32) for _ in range(5)]
    weights[1], weights[2] = weights[1] * gains[:, None], weights[2] / gains  # the network's results stay as they are
    value = picture = ir.val("picture", ir.DataType.FLOAT, [1, 8, 16, 16])
    graph = ir.Graph([picture], [], nodes=[], opset_imports={"": 13}, name="chain")
    build = Builder(graph, "")
    for number, weight in enumerate(weights):
        value = build.op("Conv", value, weight[..., None, None])
        value.name = f"t{number}"
    graph.outputs.append(value)
    network, inputs = ir.Model(graph, ir_version=7), random.standard_normal((3, 8, 16, 16), np.float32)

    scales = int8.calibrate(network, inputs)
    assert int8.to_spare(network, scales, inputs)[0] == spared
    quantised = int8.quantise(network, {name: scale for name, scale in scales.items() if name not in spared})
    exact, rough = (Session(model)({"picture": inputs[:1]})[0] for model in (network, quantised))
    assert 0 < np.std(exact - rough) < 0.05 * np.std(exact)


@pytest.mark.slow
def test_the_gate_catches_a_bad_calibration(scenes, tmp_path):
    pictures = tmp_path / "pictures"
    pictures.mkdir()
    for index, path in enumerate(sorted(scenes.iterdir())):  # every fourth is held out; the rest are blank
        (Image.open(path) if index % 4 == 3 else Image.new("RGB", (64, 64), "grey")).save(pictures / path.name)
    options = {"target": "jetpack-5.1", "precision": "int8", "images": pictures}
    with pytest.raises(trtfit.Refused, match="INT8 changes .* the limit is 10%"):
        trtfit.convert(sample.MODEL, tmp_path / "bundle", **options)
    assert not (tmp_path / "bundle").exists()
    assert trtfit.convert(sample.MODEL, tmp_path / "bundle", max_loss=100, **options).exists()


@pytest.mark.slow
def test_more_tensors_are_spared_until_the_gate_is_met(monkeypatch, scenes, tmp_path, capsys):
    calibrate = int8.calibrate

    def too_coarse_for_a_quarter(network, inputs):
        scales = calibrate(network, inputs)
        return {name: scale * (1 if at % 4 else 300) for at, (name, scale) in enumerate(scales.items())}

    monkeypatch.setattr(int8, "calibrate", too_coarse_for_a_quarter)
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-5.1", precision="int8", images=scenes)
    assert "tensors spared, INT8 changes too much" in capsys.readouterr().err
    with trtfit.load(bundle, backend="onnxruntime") as detect:
        sample.assert_finds_the_shapes(detect(sample.PICTURE))


def test_the_gate_cannot_pass_empty(scenes, tmp_path):
    with pytest.raises(trtfit.Refused, match="detects nothing"):
        trtfit.convert(
            sample.MODEL, tmp_path / "b", target="rtx", precision="int8", images=scenes, score_threshold=0.9999
        )


def test_int8_is_refused_on_a_board_without_it(scenes, tmp_path):
    with pytest.raises(trtfit.Refused, match="Use --precision fp16"):
        trtfit.convert(
            sample.MODEL, tmp_path / "b", target="jetpack-4.6", board="nano", precision="int8", images=scenes
        )


def test_eval_scores_the_bundle_its_original_and_a_recording_alike(scenes, tmp_path, capsys):
    bundle = str(trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-5.1"))

    def scores(*flags):
        data = ["--annotations", str(scenes.parent / "truth.json"), "--images", str(scenes)]
        assert main(["eval", bundle, *data, "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["scores"]

    both = scores("--original", str(sample.MODEL), "--backend", "onnxruntime")
    assert both["original"]["map50"] > 95 and both["original"] == pytest.approx(both["onnxruntime fp32"], abs=0.01)

    assert main(["run", bundle, str(scenes), "--json", "--threshold", "0.001", "--backend", "onnxruntime"]) == 0
    recording = capsys.readouterr().out
    (tmp_path / "run.jsonl").write_text(recording)
    assert scores("--detections", str(tmp_path / "run.jsonl"))["recorded"] == pytest.approx(both["original"], abs=0.1)
    (tmp_path / "run.jsonl").write_text(recording.replace('"class_id": 1', '"class_id": 2'))
    assert scores("--detections", str(tmp_path / "run.jsonl"))["recorded"]["map50"] < 70


def test_eval_takes_annotations_as_tools_write_them_and_names_a_damaged_one(scenes, tmp_path):
    truth = json.loads((scenes.parent / "truth.json").read_text("utf-8"))
    perfect = {image["id"]: [] for image in truth["images"]}
    for number, each in enumerate(truth["annotations"]):
        x, y, width, height = each["bbox"]
        perfect[each["image_id"]].append(trtfit.Detection((x, y, x + width, y + height), 0.9, each["category_id"], ""))
        each.update(id=number, bbox=list(map(str, each["bbox"])))
    (tmp_path / "truth.json").write_text(json.dumps(truth), "utf-8-sig")
    same_ids = {category["id"]: category["id"] for category in truth["categories"]}
    assert Dataset(tmp_path / "truth.json", None).score(perfect.values(), same_ids)["boxes"].map == pytest.approx(100)

    truth["annotations"][2]["bbox"][0] = "n/a"
    (tmp_path / "truth.json").write_text(json.dumps(truth), "utf-8")
    with pytest.raises(trtfit.BadInput, match="annotation 3 "):
        Dataset(tmp_path / "truth.json", None)
