"""Every NMS form chooses what greedy NMS chooses, and each target gets a form that works on it."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtfit import BadInput, targets
from trtfit.core.bundle.manifest import Batch
from trtfit.core.comparing.scenes import crowd
from trtfit.core.spec import Selection
from trtfit.core.steps.gathering import choose
from trtfit.core.steps.selecting import select
from trtfit.graph.emitted import Emitted
from trtfit.graph.evaluate import Session
from trtfit.lower import nms
from trtfit.lower.nms.stage import Task

ROWS = 120


def task_for(target="trt-8.6", board=None, batch=Batch(), classes=3, **selection):  # noqa: B008
    return Task(targets.find(target, board), Selection(0.25, 0.5)._replace(**selection), batch, ROWS, classes)


def stage(form, task):
    shapes = {"boxes": ["batch", ROWS, 4], "scores": ["batch", ROWS, task.classes]}
    inputs = [ir.val(name, ir.DataType.FLOAT, shape) for name, shape in shapes.items()]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports={"": 11}, name="stage")
    found = nms.emit(form, graph, *inputs, task)
    graph.outputs.extend([*found[:4], *filter(None, [found.rows])])
    return Emitted(ir.Model(graph, ir_version=6))


def pictures(seed, count, classes):
    random = np.random.default_rng(seed)
    boxes = np.stack([crowd(random, classes, ROWS).boxes for _ in range(count)])
    scores = random.permutation(np.linspace(0, 0.99, count * ROWS * classes)).reshape(count, ROWS, classes)
    return boxes.astype(np.float32), scores.astype(np.float32)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    form=st.sampled_from(["plain", "plain", "efficient", "batched"]),
    target=st.sampled_from(["trt-8.0", "trt-8.6"]),
    batch=st.sampled_from([Batch(), Batch(3, 3, 3), Batch(1, 2, 4)]),
    classes=st.integers(1, 5),
    score_threshold=st.sampled_from([0.05, 0.6, 0.995]),
    iou_threshold=st.sampled_from([0.3, 0.6, None]),
    caps=st.sampled_from([(100, 100), (7, 7), (12, 3)]),
    best_class_only=st.booleans(),
    class_agnostic=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_a_form_equals_greedy_nms(form, target, batch, classes, caps, seed, **selection):
    per_class = caps[0] if selection["class_agnostic"] or form != "plain" else caps[1]
    task = task_for(target, None, batch, classes, max_detections=caps[0], max_per_class=per_class, **selection)
    try:
        nms.choose(task, form)
    except BadInput:
        form = "plain"
    boxes, scores = pictures(seed, batch.opt, classes)
    outputs = stage(form, task)({"boxes": boxes, "scores": scores})
    for item in range(batch.opt):
        expected, count = choose(boxes[item], scores[item], task.selection), outputs["num_detections"][item].item()
        assert count == len(expected.scores)
        for name, wanted in zip(("boxes", "scores", "classes"), expected, strict=True):
            np.testing.assert_allclose(outputs[f"detection_{name}"][item, :count], wanted, atol=1e-5)
        assert not outputs["detection_scores"][item, count:].any()
        if form == "plain":
            rows = select(boxes[item], scores[item], task.selection).rows
            np.testing.assert_array_equal(outputs["fp32/nms/rows"][item, :count], rows)


@pytest.mark.parametrize("seed", range(5))
def test_the_numpy_reference_equals_onnx_runtimes_operator(seed):
    model = onnx.parser.parse_model("""<ir_version: 6, opset_import: ["": 11]>
        g (float[1, N, 4] boxes, float[1, C, N] scores) => (int64[K, 3] kept)
        <int64 cap = {6}, float overlap = {0.5}, float least = {0.25}>
        { kept = NonMaxSuppression(boxes, scores, cap, overlap, least) }""")
    boxes, scores = pictures(seed, 1, 3)
    _, columns, rows = Session(model)({"boxes": boxes, "scores": scores.transpose(0, 2, 1)})[0].T
    chosen = choose(boxes[0], scores[0], Selection(0.25, 0.5, max_per_class=6))
    assert chosen.scores.tolist() == sorted(scores[0, rows, columns], reverse=True)


@pytest.mark.parametrize(
    ("task", "form"),
    [
        (task_for("jetpack-4.4"), "batched"),
        (task_for("jetpack-4.4", batch=Batch(1, 8, 8)), "plain"),
        (task_for("jetpack-4.4", max_detections=ROWS + 1), "plain"),
        (task_for("jetpack-4.4", max_detections=ROWS + 1, best_class_only=True), "batched"),
        (task_for("jetpack-4.6", "nano"), "batched"),
        (task_for("jetpack-4.6.1", "xavier-nx"), "batched"),
        (task_for("jetpack-5.1"), "efficient"),
        (task_for("jetpack-5.1", class_agnostic=True), "plain"),
        (task_for("jetpack-6.2", class_agnostic=True), "efficient"),
        (task_for("jetpack-6.2", iou_threshold=None), "plain"),
        (task_for("trt-11"), "plain"),
        (task_for("rtx"), "plain"),
    ],
)
def test_the_default_form(task, form):
    assert nms.choose(task, None) == form


@pytest.mark.parametrize(("target", "logits"), [("trt-8.0", 1), ("trt-8.2", 1), ("trt-8.4", 0)])
def test_efficient_nms_gets_logits_where_probabilities_go_wrong_in_fp16(target, logits):
    inputs = [ir.Value(name="boxes"), ir.Value(name="scores")]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports={"": 11})
    plugin = nms.emit("efficient", graph, *inputs, task_for(target)).number.producer()
    assert plugin.attributes["score_activation"].value == logits
