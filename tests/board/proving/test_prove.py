"""The proof of an engine, on stand-in engines. tests/faults plants faults in the code around them."""

import functools

import numpy as np
import pytest
from support import toy_detector as toy
from support import toy_proof
from support.emulated_gpu import emulate

from trtfit.board import proving
from trtfit.board.device import cuda
from trtfit.board.proving import network, raw
from trtfit.board.proving.places import patterns
from trtfit.core.bundle import Bundle
from trtfit.core.bundle.manifest import Batch, Tensor, Variant
from trtfit.core.bundle.probe import Probe, TensorProbe
from trtfit.core.errors import Refused
from trtfit.core.spec import Selection
from trtfit.core.steps.selecting import Candidates

PRECISIONS = ["fp32", "fp16", "int8"]


@pytest.fixture
def proof(monkeypatch, tmp_path):
    return functools.partial(toy_proof.proof, monkeypatch, tmp_path)


@pytest.mark.parametrize("form", ["none", "batched"])
@pytest.mark.parametrize("batch", [Batch(), Batch(3, 3, 3), Batch(1, 2, 4)])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.slow(keep=4)
def test_a_right_engine_is_proved_on_the_fastest_path(proof, precision, batch, form):
    verdict = proof(precision, form, batch=batch)
    assert (verdict.wrong, verdict.unproved, verdict.path, verdict.slower) == (None, None, "graph", None)


def test_the_tolerance_fits_the_precision(proof):
    faults = {"boxes": lambda boxes: boxes + 0.005}
    assert 1 < proof("fp16", "none", faults).margin < 10
    assert "boxes part before NMS" in proof("fp32", "none", faults).wrong


def last_row(value):
    return lambda table: np.concatenate([table[:, :-1], np.full_like(table[:, -1:], value)], axis=1)


def in_place(place, fault):
    def spoil(table):
        return np.stack([fault(table) if item == place else own for item, own in enumerate(table)])

    return spoil


ENGINES = {
    "dead": {"scores": np.zeros_like},
    "halved": {"scores": lambda scores: scores / 2},
    "doubled": {"scores": lambda scores: scores * 2},
    "classes mixed up": {"scores": lambda scores: scores[..., ::-1]},
    "a class lost": {"scores": lambda scores: scores * [1, 1, 0]},
    "a ghost": {"scores": last_row(0.99)},
    "a score that is NaN": {"scores": last_row(np.nan)},
    "a box that is NaN": {"boxes": last_row(np.nan)},
    "a box that is infinite": {"boxes": last_row(np.inf)},
    "shifted": {"boxes": lambda boxes: boxes + [0.17, 0, 0.17, 0]},
    "collapsed": {"boxes": lambda boxes: (boxes + boxes[..., [2, 3, 0, 1]]) / 2},
    "x and y exchanged": {"boxes": lambda boxes: boxes[..., [1, 0, 3, 2]]},
    "a dead third place": {"scores": in_place(2, lambda scores: scores[2] * 0)},
    "the first picture's answer in the third place": {"scores": in_place(2, lambda scores: scores[0])},
}


@pytest.mark.parametrize("rows", [None, 12], ids=["all rows", "the best rows, as format 1 was first written"])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ENGINES)
def test_a_faulty_network_is_caught_at_every_precision(proof, name, precision, rows):
    assert proof(precision, "none", ENGINES[name], rows=rows).wrong


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["dead", "halved", "classes mixed up", "collapsed"])
def test_and_on_a_probe_whose_best_score_is_a_hundredth(proof, name, precision):
    assert proof(precision, "none", gain=0.01)[:2] == (None, None)
    assert proof(precision, "none", ENGINES[name], gain=0.01).wrong


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_probe_that_cannot_tell_makes_no_claim(proof, precision):
    for faults in ((), ENGINES["dead"]):
        verdict = proof(precision, "none", faults, gain=1e-8)
        assert verdict.wrong is None and "--images" in verdict.unproved


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "faults",
    [
        {"detection_scores": lambda scores: scores - 1},
        {"detection_scores": lambda scores: scores[:, ::-1]},
        {"detection_classes": lambda columns: columns + 1},
        {"detection_boxes": lambda boxes: boxes.clip(0, 1)},
        {"count": lambda count: count * 0},
        {"count": lambda count: count - 1},
        {"count": in_place(3, lambda count: count[3] * 0)},
    ],
)
def test_a_faulty_nms_in_the_graph_is_caught(proof, faults, precision):
    assert "its NMS is wrong" in proof(precision, faults=faults).wrong


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "change", [{}, {"iou_threshold": None}, {"iou_threshold": 0.32}, {"score_threshold": 0.52}], ids=str
)
def test_the_nms_stage_is_tried_on_boxes_that_need_suppressing(monkeypatch, tmp_path, change, precision):
    emulate(monkeypatch, tmp_path)
    variant = toy.variant("batched", Batch(1, 2, 3))
    count, *rest = variant.outputs[2:]
    stage = variant._replace(inputs=variant.outputs[:2], outputs=(count._replace(name="num_detections"), *rest))

    def plugin(inputs):
        outputs = toy.plugin(inputs["boxes"], inputs["scores"], toy.SELECTION._replace(**change))
        return dict(outputs, num_detections=outputs["count"])

    monkeypatch.setattr(proving, "Engine", lambda plan: toy.Engine(stage, plugin))
    assert bool(proving.nms_stage(Bundle(tmp_path, toy.MANIFEST), variant, b"", precision)) == bool(change)


def test_a_cuda_graph_that_replays_wrongly_is_done_without(proof, monkeypatch):
    monkeypatch.setattr(cuda.Stream, "replay", lambda stream, graph: None)
    verdict = proof()
    assert (verdict.wrong, verdict.path) == (None, "launches") and verdict.slower


def test_a_dla_engine_is_never_recorded(proof, monkeypatch):
    monkeypatch.setattr(cuda.Stream, "capture", lambda *_: pytest.fail("it was recorded"))
    verdict = proof("fp16", dla=True)
    assert (verdict.wrong, verdict.path) == (None, "launches") and "DLA" in verdict.slower


def test_run_is_spared_a_recording_that_fails(proof):
    verdict = proof(recordable=False)
    assert (verdict.wrong, verdict.path) == (None, "launches") and "cannot be recorded" in verdict.slower


def test_only_a_lack_of_memory_in_the_kernels_ends_the_proof(proof, monkeypatch):
    def launch(*arguments):
        raise errors[0]

    monkeypatch.setattr(cuda.Stream, "launch", launch)
    errors = [Refused("CUDA failed in cuLaunchKernel: an illegal memory access was encountered (700).")]
    assert proof().path == "cpu"
    errors = [cuda.CudaError("cuLaunchKernel", cuda.OUT_OF_MEMORY)]
    with pytest.raises(cuda.CudaError):
        proof()


def test_kernels_that_cannot_run_leave_the_cpu(proof, monkeypatch):
    def launch(*arguments):
        raise Refused("too many resources requested for launch")

    monkeypatch.setattr(cuda.Stream, "launch", launch)
    verdict = proof()
    assert (verdict.wrong, verdict.path, verdict.slower) == (None, "cpu", "too many resources requested for launch")


@pytest.mark.parametrize("size", [1, 2, 3, 8, 13])
def test_each_place_has_the_probe_while_any_other_has_not(size):
    runs = np.array(patterns(size))
    assert runs.any(axis=0).all() and not runs.all(axis=0).any()
    assert all((runs[:, one] & ~runs[:, other]).any() for one in range(size) for other in range(size) if one != other)


def test_queries_may_come_in_another_order_but_not_go_missing():
    random = np.random.RandomState(0)
    corners = random.uniform(0, 0.5, (100, 2))
    boxes, scores = np.hstack([corners, corners + 0.3]), random.uniform(0, 1, (100, 3)) ** 9
    probe, order = Probe(None, None, np.arange(100), boxes, scores, True), random.permutation(100)
    assert not network.gap(probe, Candidates(boxes[order], scores[order]), Selection(0.25, None), "fp32").fault
    assert network.gap(probe, Candidates(boxes[order], scores[order]), Selection(0.25, 0.5), "fp32").fault
    lost = scores * (scores < scores.max())
    assert network.gap(probe, Candidates(boxes[order], lost[order]), Selection(0.25, None), "fp32").fault


def table_of(inputs):
    """Boxes in pixels beside scores, as a YOLO's raw output has them."""
    return {"y": inputs["x"] * np.reshape([600, 600, 600, 600, 0.1], (1, 5, 1))}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_raw_models_small_columns_count_as_much_as_its_large_ones(precision):
    inputs = {"x": np.random.RandomState(0).uniform(0, 1, (2, 5, 200))}
    x, y = (Tensor(name, "raw", "float32", (-1, 5, 200)) for name in "xy")
    variant, probe = Variant("model.onnx", "none", (x,), (y,), Batch(1, 1, 3)), TensorProbe(inputs, table_of(inputs))

    def verdict(fault, probe=probe):
        return raw.prove(lambda given: {"y": fault(table_of(given)["y"])}, variant, probe, precision)

    assert verdict(lambda table: table * 1.001)[:2] == (None, None)
    assert "at 4 along axis 1" in verdict(lambda table: table * (table > 0.1)).wrong
    assert verdict(in_place(2, lambda table: table[1])).wrong
    assert verdict(lambda table: table * np.nan).wrong
    assert "shows nothing" in verdict(lambda table: table, probe._replace(blank=("y",))).unproved
    assert "blank input" in verdict(lambda table: probe.outputs["y"][[0, 1, 0]]).unproved
