"""jetson-inference's bundles for TensorRT 10, whose graphs an older TensorRT can build too."""

import json

import pytest

from trtfit.board.device.adapter.running import Engine
from trtfit.board.device.cuda import Current
from trtfit.board.runtime.session import Session

CASES = [
    pytest.param(rows, marks=pytest.mark.engine("sample-detectnet-" + form, precision), id=form + "-" + precision)
    for form, precision, rows in (("efficient", "fp16", 100), ("none", "fp32", 252))
]


@pytest.mark.parametrize("rows", CASES)
def test_detectnets_engine_is_proved_and_has_a_batch_axis(built, rows):
    (record,) = (json.loads(path.read_text()) for path in built.glob("engines/fp*.json"))
    assert (record["graph"], record["fell_back"], record["unproved"]) == ("model.onnx", None, None)
    (engine,) = built.glob("model.onnx.1.1.*.GPU.FP16.engine")
    with Current():
        ports = Session(Engine(engine.read_bytes())).ports
    assert tuple(ports["scores"].shape) == (1, rows, 1 + 3) and tuple(ports["boxes"].shape) == (1, rows, 4)
    assert (built / "model.onnx.sha256sum").exists()
