"""The fused engine beside the ordinary one, on real TensorRT."""

import numpy as np
import pytest
from support.answers import assert_same

from trtfit.board import proving
from trtfit.board.building import ensure_engine, host, timings
from trtfit.board.device import adapter, cuda
from trtfit.board.device.adapter import edges
from trtfit.board.device.adapter.compiling import Compiler, Recipe, Resources
from trtfit.board.device.adapter.running import Engine
from trtfit.board.device.layouts import LAYOUTS
from trtfit.board.runtime import tensorrt_backend
from trtfit.core.bundle import open_bundle
from trtfit.core.pictures import read_picture

TOLERANCE = {"fp32": {"overlap": 0.999, "score": 0.001}, "fp16": {"overlap": 0.95, "score": 0.02}}
CASES = [(name, precision) for name in ("fastest", "yolov5", "pedestrian-none") for precision in TOLERANCE]


@pytest.mark.parametrize("key", [pytest.param(key, marks=pytest.mark.engine(*key), id="-".join(key)) for key in CASES])
def test_both_engines_give_the_same_detections(shared, built, key):
    bundle, picture = open_bundle(built), read_picture(shared / "photos/person.jpg")
    engine, selection = ensure_engine(bundle, key[1]), bundle.manifest.selection
    assert engine.fused
    detectors = [tensorrt_backend.load(each, bundle, selection) for each in (engine, engine._replace(fused=None))]
    assert [bool(each._pipeline._session.decoder) for each in detectors] == [True, False]
    found, expected = (detect(picture) for detect in detectors)
    assert expected
    assert_same(found, expected, threshold=selection.score_threshold, **TOLERANCE[key[1]])


@pytest.mark.engine("sample-none", "fp16")
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_what_tensorrt_means_by_it(built, monkeypatch, name):
    bundle, trt = open_bundle(built), adapter.import_tensorrt()
    logger, maps = trt.Logger(trt.Logger.ERROR), bundle.manifest.fusion.maps
    of_maps = name if name in edges.MAP_FORMATS else "LINEAR"
    monkeypatch.setattr(edges, "PICTURE_FORMATS", [name])
    monkeypatch.setattr(edges, "MAP_FORMATS", [of_maps])
    builder = trt.Builder(logger)
    compiler = Compiler(trt, logger, builder)
    compiler.parse(built / "model.onnx")
    compiler.configure(Recipe(built / "model.onnx", "fp16", maps=maps), Resources(1024))
    compiler.use_timings(timings.load(timings.places(host.identify().identity, built / "engines")[0]))
    plan = bytes(memoryview(compiler.build()))
    with cuda.Current():
        engine = Engine(plan)
    for port in engine.ports:
        assert (port.dtype, engine.layout(port.name)) == (np.dtype("f2"), LAYOUTS[name if port.is_input else of_maps])
    verdict = proving.fused(bundle, bundle.manifest.variants[0], plan, "fp16")
    assert (verdict.wrong, verdict.unproved) == (None, None)
