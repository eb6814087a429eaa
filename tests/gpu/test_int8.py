"""INT8 engines on real TensorRT."""

import re

import numpy as np
import pytest
from support.sample import PICTURE, assert_finds_the_shapes

from trtfit.board.api import build, load
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Engine
from trtfit.board.runtime.session import Session

SAMPLES = ("sample-quantised", "sample-calibrated")  # Q/DQ nodes; TensorRT 7's calibration cache


def share_in_int8(engine):
    """Of the convolutions, by the list of layers that ends the builder's log."""
    log = engine.with_suffix(".log").read_text("utf-8", "replace")
    convolutions = re.findall(r"(?m)^Layer\(\w*Conv.*", log)
    in_int8 = [line for line in convolutions if re.search(r"\(Int8\[.* -> ", line)]
    print("{} of {} convolutions read INT8".format(len(in_int8), len(convolutions)))
    return len(in_int8) / len(convolutions)


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.engine(name, "int8")) for name in SAMPLES])
def test_the_sample_finds_the_shapes(built, name):
    found = load(built, backend="tensorrt", precision="int8", threshold=0.5)(PICTURE)
    assert_finds_the_shapes(found, overlap=0.7)
    assert share_in_int8(build(built)) > 0.25


@pytest.mark.engine("fastest-quantised", "int8")
def test_yolo_fastest_finds_the_dog_the_bicycle_and_the_car(shared, built):
    found = load(built, backend="tensorrt", precision="int8", threshold=0.3)(shared / "photos/dog.jpg")
    print(found)
    assert {"dog", "bicycle", "car"} <= {detection.label for detection in found}
    assert share_in_int8(build(built)) > 0.5


@pytest.mark.engine("clips.onnx", "int8")
def test_clips_before_quantisers_keep_their_range(built):
    case = np.load(str(built.with_suffix(".npz")))
    with cuda.Current():
        session = Session(Engine(build(built, precision="int8").read_bytes()))
    (actual,) = session({"picture": case["picture"]}).values()
    error = np.linalg.norm(actual - case["expected"]) / np.linalg.norm(case["expected"])
    print(error)
    assert error < 0.05
