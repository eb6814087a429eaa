"""The Pool step, in NumPy and as nodes, against ONNX Runtime's own RoiAlign and Resize."""

import numpy as np
import onnx_ir as ir
import pytest

from trtfit.detector.pooling import Level, Pool
from trtfit.detector.steps import Flow
from trtfit.graph.builder import Builder, integers
from trtfit.graph.evaluate import Session
from trtfit.lower.shortlist.pooling import Maps

FEATURES = np.random.default_rng(0).random((1, 3, 9, 13), np.float32)
BOXES = np.array([[0.1, 0.2, 0.7, 0.9], [0, 0, 0.02, 0.5], [0.4, 0.4, 0.41, 0.42], [0.99, 0.98, 1, 1], [0, 0, 1, 1]])


def run(write):
    features = ir.val("features", ir.DataType.FLOAT, FEATURES.shape)
    graph = ir.Graph([features], [], nodes=[], opset_imports={"": 16}, name="pool")
    graph.outputs.append(write(Builder(graph, "test/"), features))
    graph.sort()
    return Session(ir.Model(graph, ir_version=8))({"features": FEATURES})[0]


def assert_crops(pool, boxes, expected):
    def as_nodes(build, features):
        given = build.constant(boxes[None].astype(np.float32))
        return Maps(build.graph, [features]).crops(build, pool, given, len(boxes), None)

    np.testing.assert_allclose(pool.meaning()(Flow(maps=[FEATURES], regions=boxes)).tensors[0], expected, atol=1e-5)
    np.testing.assert_allclose(run(as_nodes), expected, atol=1e-5)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [1, 2, 3])
def test_roi_align(samples, aligned):
    cells, mode = (BOXES * [13, 9, 13, 9]).astype(np.float32), "half_pixel" if aligned else "output_half_pixel"
    settings = {
        "output_height": 4,
        "output_width": 4,
        "sampling_ratio": samples,
        "coordinate_transformation_mode": mode,
    }
    expected = run(lambda build, features: build.op("RoiAlign", features, cells, integers(*[0] * 5), **settings))
    assert_crops(Pool((Level(0, (13, 9), (13, 9)),), 4, samples, aligned), BOXES, expected)


def test_crop_and_resize():
    def crop(build, features, box):
        region = np.array([0, 0, box[1], box[0], 1, 1, box[3], box[2]], np.float32)
        settings = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
        return build.op("Resize", features, region, None, integers(1, 3, 5, 5), **settings)

    expected = run(lambda build, features: build.concat([crop(build, features, box) for box in BOXES[:3]], 0))
    assert_crops(Pool((Level(0, (13, 9), (12, 8)),), 5), BOXES[:3], expected)


@pytest.mark.parametrize(
    "box, steady",
    [([0.1, 0.2, 0.7, 0.9], True), ([0.5, 0.5, 1, 1], True), ([1 - 0.375 / 13, 0.2, 1, 0.9], False)],
    ids=["inside", "up to the edge", "a sliver on the edge"],
)
def test_a_crop_is_steady_unless_a_nudge_changes_it(box, steady):
    pool, nudged = Pool((Level(0, (13, 9), (13, 9)),), 4, 1), np.array(box) + [[-1e-5, 0, 0, 0], [1e-5, 0, 0, 0]]
    flow = Flow(maps=[FEATURES], regions=nudged)
    assert np.allclose(*pool.meaning()(flow).tensors[0], atol=1e-3) == steady
    assert pool.is_steady(nudged, flow).tolist() == [steady] * 2
