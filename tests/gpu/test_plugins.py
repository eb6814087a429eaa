"""The reference plugins, with which `convert` verifies a graph on the PC, against TensorRT's own."""

import numpy as np
import pytest

from trtfit.board.api import build
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Engine
from trtfit.board.runtime.session import Session

CASES = ("efficient", "efficient-options", "batched", "batched-options", "batched-dynamic")


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.engine("plugin-{}.onnx".format(case), "fp32")) for case in CASES]
)
def test_the_reference_plugin_equals_the_real_one(built, case):
    expected = dict(np.load(str(built.with_suffix(".npz"))))
    with cuda.Current():
        session = Session(Engine(build(built, precision="fp32").read_bytes()))
    outputs = session({name: expected[name] for name in ("boxes", "scores")})
    assert expected["count"].max() > 0
    for name, actual in outputs.items():
        assert (actual.dtype, actual.shape) == (expected[name].dtype, expected[name].shape), name
        np.testing.assert_allclose(actual, expected[name], atol=1e-6, err_msg=name)
