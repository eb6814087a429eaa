"""The proof of an engine, on stand-in engines with the faults that real ones are known for."""

import numpy as np
import pytest
from support import toy_detector as toy
from support.emulated_gpu import emulate

from trtfit.board import nms, prove
from trtfit.board.bundle import PROBE, Bundle, sha256
from trtfit.board.manifest import Batch
from trtfit.board.preprocess import prepare
from trtfit.board.probe import Probe, dump_probe

PICTURE = np.random.RandomState(0).randint(0, 160, (4, 4, 3)).astype(np.uint8)
PICTURE[0, :2, 0] = 250, 240  # two boxes that overlap
PICTURE[3, 3] = 0


@pytest.fixture
def proof(monkeypatch, tmp_path):
    emulate(monkeypatch, tmp_path)
    scores = toy.network({"picture": prepare(toy.MANIFEST.input, PICTURE)[None]})["scores"][0]
    rows = np.argsort(-scores.max(axis=1))[:12]
    probe = Probe(PICTURE, nms.select(toy.BOXES, scores, toy.SELECTION), rows, toy.BOXES[rows], scores[rows])
    (tmp_path / PROBE).write_bytes(dump_probe(probe))
    bundle = Bundle(tmp_path, toy.MANIFEST._replace(hashes={PROBE: sha256(tmp_path / PROBE)}))

    def proof(precision, **faults):
        def network(inputs):
            outputs = toy.network(inputs)
            return dict(outputs, **{role: fault(outputs[role]) for role, fault in faults.items()})

        variant = toy.variant("batched", Batch(1, 2, 4))
        monkeypatch.setattr(prove, "Engine", lambda plan: toy.Engine(variant, network))
        return prove.engine(bundle, variant, b"", precision)

    return proof


def last_row(value):
    return lambda scores: np.concatenate([scores[:, :-1], np.full_like(scores[:, -1:], value)], axis=1)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_right_engine_passes(proof, precision):
    assert proof(precision) is None


def test_the_tolerance_fits_the_precision(proof):
    def nudge(values):
        return values + 0.02

    assert proof("fp16", boxes=nudge, detection_boxes=nudge) is None
    assert "boxes part before NMS" in proof("fp32", boxes=nudge, detection_boxes=nudge)


@pytest.mark.parametrize(
    "faults, message",
    [
        ({"scores": lambda scores: scores[..., ::-1]}, "scores part before NMS"),
        ({"scores": last_row(0.9)}, "should score under"),
        ({"scores": last_row(np.nan)}, "should score under"),
        ({"scores": lambda scores: scores * np.reshape([1, 0], (2, 1, 1))}, "scores part before NMS"),
        ({"boxes": lambda boxes: boxes * np.inf}, "boxes part before NMS"),
        ({"detection_scores": lambda scores: scores - 1}, "its NMS is wrong"),
        ({"detection_classes": lambda columns: columns + 1}, "its NMS is wrong"),
        ({"count": lambda count: count * 0}, "its NMS is wrong"),
    ],
)
def test_a_fault_is_caught(proof, faults, message):
    assert message in proof("fp16", **faults)


@pytest.mark.parametrize("iou_threshold, passes", [(toy.SELECTION.iou_threshold, True), (None, False)])
def test_the_nms_stage_is_tried_on_boxes_that_need_suppressing(monkeypatch, tmp_path, iou_threshold, passes):
    emulate(monkeypatch, tmp_path)
    variant = toy.variant("batched", Batch())
    stage = variant._replace(inputs=variant.outputs[:2], outputs=variant.outputs[2:])

    def plugin(inputs):
        return toy.plugin(inputs["boxes"], inputs["scores"], toy.SELECTION._replace(iou_threshold=iou_threshold))

    monkeypatch.setattr(prove, "Engine", lambda plan: toy.Engine(stage, plugin))
    assert (prove.nms_stage(Bundle(tmp_path, toy.MANIFEST), variant, b"") is None) == passes
