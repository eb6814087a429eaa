"""A model that is no known detector is proved only on inputs that draw something out of it."""

import numpy as np
import onnx
import pytest
from PIL import Image

import trtfit
from trtfit.board.bundle import PROBE, open_bundle
from trtfit.board.probe import load_tensor_probe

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
