"""A model that is no known detector is proved only on inputs that draw something out of it."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from PIL import Image
from support.small_graphs import parse

import trtfit
from trtfit.core.bundle import PROBE, open_bundle
from trtfit.core.bundle.probe import load_tensor_probe

# It gives the places where the picture is, on average, nearly white.
BRIGHT_SPOTS = """<ir_version: 7, opset_import: ["": 13]>
spots (float[1, 3, 32, 32] x) => (%s y) <float level = {254}> {
    mean = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (x)
    over = Sub(mean, level)
    excess = Relu(over)
    y = %s(excess)
}"""


@pytest.mark.parametrize(
    "output", [("int64[4, N]", "NonZero"), ("float[1, 3, 4, 4]", "Identity")], ids=["empty", "zeros"]
)
def test_outputs_that_stay_blank_are_not_called_proved_until_a_picture_fills_them(tmp_path, output):
    onnx.save(onnx.parser.parse_model(BRIGHT_SPOTS % output), tmp_path / "m.onnx")
    (tmp_path / "pictures").mkdir()
    Image.fromarray(np.full((50, 60, 3), 255, np.uint8)).save(tmp_path / "pictures/white.png")

    def convert(**options):
        bundle = open_bundle(trtfit.convert(tmp_path / "m.onnx", tmp_path / "out", target="trt-8.6", **options))
        return bundle.manifest.claims, load_tensor_probe(bundle.checked(PROBE))

    claims, probe = convert()
    assert "proved" not in [claim.status for claim in claims] and "--images" in claims[0].text and probe.blank == ("y",)
    claims, probe = convert(images=tmp_path / "pictures")
    assert (
        claims[0].status == "proved" and not probe.blank and probe.outputs["y"].any() and probe.inputs["x"].min() == 255
    )


@pytest.mark.parametrize(("target", "precision"), [("trt-8.2", "fp16"), ("rtx", "fp32")])
def test_a_cast_to_float16_sets_the_builders_flag_where_there_is_one(tmp_path, target, precision):
    ir.save(parse(13, "(float[9] x) => (float16[9] y) { y = Cast<to=10>(x) }"), tmp_path / "model.onnx")
    bundle = trtfit.convert(tmp_path / "model.onnx", tmp_path / "out", target=target)
    assert open_bundle(bundle).manifest.precision == precision
