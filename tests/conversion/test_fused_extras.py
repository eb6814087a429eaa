"""The proof of a fused engine whose kernel decodes the extras: ONNX Runtime gives the maps to the emulated GPU."""

import numpy as np
import pytest
from support import tasks, toy_detector
from support.emulated_gpu import emulate

import trtfit
from trtfit.board import proving
from trtfit.board.building.choice import Choice
from trtfit.board.building.request import Request
from trtfit.board.building.source import Source
from trtfit.board.device.layouts import LAYOUTS
from trtfit.board.runtime import kernels
from trtfit.core.bundle import manifest as manifests
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.manifest import Tensor
from trtfit.core.bundle.manifest_limits import first_fault
from trtfit.graph.edit import cut
from trtfit.graph.evaluate import Session
from trtfit.graph.files import load

# The export; a wrong decoding; and the same for the extras' maps.
CASES = {
    "keypoints": (tasks.pose, {"offset": 0.5}, lambda data: np.roll(data, 3, axis=1)),
    "masks": (tasks.seg, {"activation": "sigmoid"}, lambda data: np.roll(data, 1, axis=3)),
    "rotated boxes": (tasks.obb, {"offset": 0.0}, np.negative),
}


@pytest.fixture(scope="module", params=CASES)
def made(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fused-extras")
    model = CASES[request.param][0]().save(folder / "m.onnx")
    return request.param, open_bundle(trtfit.convert(model, folder / "bundle", target="jetpack-5.1"))


def prove(monkeypatch, scratch, bundle, spoil=None, precision="fp32"):
    module, (variant,), fusion = emulate(monkeypatch, scratch), bundle.manifest.variants, bundle.manifest.fusion
    recipe = Choice((variant,), precision, Request(), fused=True).recipe(Source(bundle), variant)
    kept = [tensor for tensor in variant.outputs if tensor.name not in recipe.dropped]
    assert {tensor.role for tensor in kept} <= {"prototypes"}
    maps = [Tensor(name, name, "float32", (1, *shape)) for name, shape in zip(recipe.maps, fusion.shapes, strict=True)]
    outputs, network = (*kept, *maps), load(recipe.graph)
    values = {value.name: value for node in network.graph for value in node.outputs}
    session = Session(cut(network, list(network.graph.inputs), [values[tensor.name] for tensor in outputs]))

    def run(feeds):
        given = {
            tensor.name: data for tensor, data in zip(outputs, session({"picture": feeds["picture"]}), strict=True)
        }
        own = [tensor.name for tensor in maps if spoil and tensor.shape[1] == fusion.extras.width]
        return dict(given, **{name: spoil(given[name]) for name in own})

    engine = toy_detector.Engine(variant._replace(outputs=outputs), run)
    engine.layout = lambda name: LAYOUTS["LINEAR"]
    monkeypatch.setattr(kernels, "load", lambda cache: module)
    monkeypatch.setattr(proving, "Engine", lambda plan: engine)
    return proving.fused(bundle, variant, b"", precision)


def with_coding(bundle, **fields):
    fusion = bundle.manifest.fusion
    fusion = fusion._replace(extras=fusion.extras._replace(**fields))
    return bundle._replace(manifest=bundle.manifest._replace(fusion=fusion))


@pytest.mark.slow(keep=1)
def test_a_right_one_is_proved(made, monkeypatch, tmp_path):
    verdict = prove(monkeypatch, tmp_path, made[1])
    assert (verdict.wrong, verdict.unproved) == (None, None)


def test_a_wrong_decoding_and_wrong_maps_are_caught(made, monkeypatch, tmp_path):
    (_, fields, spoil), bundle = CASES[made[0]], made[1]
    assert " part" in prove(monkeypatch, tmp_path, with_coding(bundle, **fields), precision="fp16").wrong
    assert " part" in prove(monkeypatch, tmp_path, bundle, spoil, "fp16").wrong


def test_a_coding_that_would_write_past_the_table_is_refused(made):
    manifest = made[1].manifest
    assert manifests.loads(manifests.dumps(manifest).encode()) == manifest and not first_fault(manifest)
    assert "does not fit the extras" in first_fault(with_coding(made[1], width=300).manifest)
