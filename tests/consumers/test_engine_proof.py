"""The proof of a consumer's engine, which gives only detections; and of a bundle that an earlier release stored."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support import sample, toy_detector
from support.emulated_gpu import emulate

import trtfit
from trtfit.board import proving
from trtfit.board.proving import consumer
from trtfit.board.runtime import kernels
from trtfit.core.bundle import PROBE, open_bundle
from trtfit.core.bundle.probe import load_probe
from trtfit.graph.emitted import Emitted

PRECISIONS = ["fp32", "fp16", "int8"]


def graph(bundle, name):
    return Emitted(ir.from_proto(onnx.load(bundle.folder / name)))


@pytest.fixture(scope="module")
def deepstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepstream") / "bundle"
    return open_bundle(trtfit.convert(sample.MODEL, folder, target="jetpack-5.1", consumer="deepstream", batch=3))


def verdict(bundle, precision, best_rows=False, **faults):
    run, probe = graph(bundle, "model.onnx"), load_probe(bundle.checked(PROBE))
    if best_rows:
        rows = np.argsort(-probe.scores.max(axis=1))[:64]
        probe = probe._replace(rows=rows, boxes=probe.boxes[rows], scores=probe.scores[rows], whole=False)

    def engine(inputs):
        outputs = run(inputs)
        return dict(outputs, **{name: fault(outputs[name]) for name, fault in faults.items()})

    return consumer.prove(engine, bundle.manifest, bundle.manifest.variants[0], probe, precision)


@pytest.mark.parametrize("best_rows", [False, True])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_right_engine_is_proved(deepstream, precision, best_rows):
    assert verdict(deepstream, precision, best_rows)[:2] == (None, None)


FAULTS = {
    "dead": {"num_detections": np.zeros_like},
    "halved": {"detection_scores": lambda scores: scores / 2},
    "scores 1 too low": {"detection_scores": lambda scores: scores - 1},
    "classes lost": {"detection_classes": np.zeros_like},
    "shifted": {"detection_boxes": lambda boxes: boxes + [0, 0.1, 0, 0.1]},
    "NaN": {"detection_boxes": lambda boxes: boxes * np.nan},
    "a duplicate": {"detection_boxes": lambda boxes: boxes[:, [0, 0, *range(2, boxes.shape[1])]]},
    "a dead third place": {"num_detections": lambda counts: counts * [[1], [1], [0]]},
}


@pytest.mark.parametrize("best_rows", [False, True])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_one_is_not(deepstream, name, precision, best_rows):
    assert verdict(deepstream, precision, best_rows, **FAULTS[name]).wrong


def test_with_nothing_to_detect_no_claim_is_made_and_convert_says_so(tmp_path):
    options = {"target": "jetpack-5.1", "consumer": "deepstream", "score_threshold": 0.99999}
    bundle = open_bundle(trtfit.convert(sample.MODEL, tmp_path / "bundle", **options))
    assert "--images" in verdict(bundle, "fp16").unproved
    assert any(claim.status == "assumed" and "Give --images" in claim.text for claim in bundle.manifest.claims)


@pytest.mark.parametrize("number", [0, 1])
def test_a_stored_bundle_of_format_1_is_proved_on_the_whole_path(monkeypatch, tmp_path, number):
    bundle, module = open_bundle(Path(__file__).parents[1] / "data/format-1"), emulate(monkeypatch, tmp_path)
    variant = bundle.manifest.variants[number]
    run, source = graph(bundle, variant.file), variant.inputs[0].name
    monkeypatch.setattr(kernels, "load", lambda cache: module)
    monkeypatch.setattr(
        proving, "Engine", lambda plan: toy_detector.Engine(variant, lambda views: run({source: views[source]}))
    )
    result = proving.engine(bundle, variant, b"", "fp32")
    assert (result.wrong, result.unproved, result.path) == (None, None, "graph")
