"""Models that were quantised elsewhere, in the forms that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx_ir as ir
import pytest
from support import heads
from support.rtx import build_with_rtx
from support.small_graphs import assert_repaired, parse

import trtfit
from trtfit import Refused, rules, targets
from trtfit.core.bundle import open_bundle
from trtfit.graph.fold import fold


def convolution(zero="uint8 z = {128}", weights="int8[2,1,1,1] w = {-128,127}, int8[2] wz = {0,0}", rounded=True):
    data = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)" if rounded else "d = Relu(x)"
    return parse(
        13,
        f"""(float[1,1,9,9] x) => (float[1,2,9,9] y)
        <float s = {{0.02}}, {zero}, {weights}, float[2] ws = {{0.013,0.3}},
         int32[2] b = {{-900,31}}, int32[2] bz = {{0,0}}>
        {{ {data} k = DequantizeLinear<axis=0>(w, ws, wz)
           c = DequantizeLinear<axis=0>(b, ws, bz) y = Conv(d, k, c) }}""",
    )


def operators(model):
    return [node.op_type for node in model.graph]


@pytest.mark.parametrize("target", ["trt-8.0", "trt-8.6", "rtx"])
@pytest.mark.parametrize("zero", ["uint8 z = {128}", "int8 z = {0}"])
def test_symmetric_activations_stay_in_int8_with_the_very_same_numbers(target, zero):
    repaired, repairs = assert_repaired(convolution(zero), target=target, tolerance=0)
    assert operators(repaired).count("QuantizeLinear") == operators(repaired).count("DequantizeLinear") == 2
    assert {value.dtype.name for value in repaired.graph.initializers.values()} == {"FLOAT", "INT8"}
    assert all(repair.exact for repair in repairs)


@pytest.mark.parametrize("target", ["trt-7.1", "trt-8.2"])
def test_weights_with_any_zero_point_become_constants(target):
    model = convolution(weights="uint8[2,1,1,1] w = {0,255}, uint8[2] wz = {3,200}", rounded=False)
    assert operators(assert_repaired(model, target=target, tolerance=0)[0]) == ["Relu", "Conv"]


@pytest.mark.parametrize(
    ("zero", "target"),
    [
        ("uint8 z = {0}", "trt-8.2"),
        ("uint8 z = {127}", "trt-10.3"),
        ("int8 z = {-128}", "rtx"),
        ("int8 z = {0}", "trt-7.1"),
    ],
)
def test_other_activations_are_refused(zero, target):
    with pytest.raises(Refused, match=r"(?s)\[quantization-form\].*before quantisation"):
        rules.repair(fold(convolution(zero)), targets.find(target))


def test_a_quantised_input_is_taken_as_float():
    model = parse(13, "(uint8[9] x) => (float[9] y) <float s = {0.1}, uint8 z = {7}> { y = DequantizeLinear(x, s, z) }")
    assert assert_repaired(model, {"x": np.arange(9) * 31}, tolerance=0)[0].graph.inputs[0].dtype == ir.DataType.FLOAT


def test_the_real_tensorrt_rtx_builds_the_repair(tmp_path):
    ir.save(assert_repaired(convolution(), target="rtx")[0], tmp_path / "model.onnx")
    assert build_with_rtx(tmp_path / "model.onnx")


def test_a_raw_bundle_that_keeps_its_quantisers_is_built_in_int8(tmp_path):
    ir.save(convolution(), tmp_path / "model.onnx")
    manifest = open_bundle(trtfit.convert(tmp_path / "model.onnx", tmp_path / "out", target="trt-8.2")).manifest
    assert manifest.precision == manifest.variants[0].precision == "int8"


def test_so_is_a_detectors(tmp_path):
    def rounded(net, picture):
        scale, zero = np.array(1 / 127, np.float32), np.array(0, np.int8)
        return net.op("DequantizeLinear", net.op("QuantizeLinear", picture, scale, zero), scale, zero)

    model = heads.yolov8(front=rounded).save(tmp_path / "model.onnx")
    manifest = open_bundle(trtfit.convert(model, tmp_path / "out", target="trt-8.2")).manifest
    assert manifest.selection and {manifest.precision, *(each.precision for each in manifest.variants)} == {"int8"}
