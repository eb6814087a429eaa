"""What a fused engine's kernel is told, held to what the exports mean."""

import numpy as np
import pytest
from support import emitted_graphs, heads, sample, tasks
from support.families import FAMILIES
from support.lifting import PICTURE, lift

import trtfit
from trtfit.core.bundle import ROWS, open_bundle
from trtfit.core.bundle.manifest import Batch
from trtfit.core.bundle.rows import load_rows
from trtfit.core.steps import decoding
from trtfit.core.steps.preprocess import prepare
from trtfit.graph.edit import cut
from trtfit.graph.evaluate import Session
from trtfit.graph.files import load
from trtfit.lower import fusing
from trtfit.lower.network import lower_network
from trtfit.targets import find

REAL = [FAMILIES[name] for name in ("yolov8", "yolov10", "nanodet", "scrfd", "slim", "yunet", "seg", "pose", "obb")]
REAL += ["darknet_yolo_fastest_1.1/yolo-fastest-1.1.cfg", "onnx_yolox_nano/yolox_nano.onnx"]


def assert_decodes_as(network, fusion, rows, spec):
    """The whole graph, on a picture."""
    made = {value.name: value for node in network.graph for value in node.outputs}
    tables = network.graph.outputs[: len(fusion.decoded)]
    wanted = [*tables, *(made[name] for name in fusion.maps)]
    answers = Session(cut(network, list(network.graph.inputs), wanted))({"picture": prepare(spec, PICTURE)[None]})
    boxes, scores, *maps = (answer[0] for answer in answers)
    extras = maps.pop(0) if fusion.extras else None
    found = decoding.decode(fusion, rows, maps, scores.shape[1])
    np.testing.assert_allclose(found.boxes, boxes, 1e-4, 1e-4)
    rooted = fusion.scores.power < 1  # as YuNet's are, which magnifies a sigmoid's rounding
    np.testing.assert_allclose(found.scores, scores, 1e-3, 3e-5 if rooted else 1e-5)
    if fusion.extras:
        np.testing.assert_allclose(decoding.decode_extras(fusion, rows, maps), extras, 1e-4, 1e-4)


def assert_fused(detector):
    fused, (network, _) = fusing.describe(detector), lower_network(detector, find("jetpack-4.4"), Batch())
    assert fusing.lies_in(fused.fusion, network) and decoding.fits(*fused)
    assert bool(fused.fusion.extras) == bool(detector.extras)
    assert_decodes_as(network, *fused, detector.input)


@pytest.mark.parametrize("make", [heads.yolov5_by_scale, heads.yolov6, heads.yolov10, heads.yolox])
def test_small_exports(make):
    assert_fused(lift(make()).detector)


WITH_EXTRAS = {
    "pose": tasks.pose,
    "points without confidences": lambda: tasks.pose(2, 3, 2),
    "as many keypoint channels as a box has": lambda: tasks.pose(1, 8, 2),
    "masks": tasks.seg,
    "as many weights as a box has channels": lambda: tasks.seg(16, 16),
    "rotated": tasks.obb,
    "rotated, of one class": lambda: tasks.obb(1),
    "a list of poses": lambda: tasks.pose(2, end="listed"),
    "a list of rotated boxes": lambda: tasks.obb(end="listed"),
}


@pytest.mark.parametrize("name", WITH_EXTRAS)
def test_small_exports_with_extras(name):
    assert_fused(lift(WITH_EXTRAS[name]()).detector)


def test_keypoints_that_are_decoded_otherwise_are_not_fused(monkeypatch):
    points = tasks.Task.points

    def with_one_stretched(net, raw, *rest):
        return points(net, net.op("Mul", raw, np.float32([1] * 9 + [1.01, 1, 1])), *rest)

    monkeypatch.setattr(tasks.Task, "points", with_one_stretched)
    detector = lift(tasks.pose()).detector
    assert detector.extras and fusing.describe(detector) is None


def test_extras_with_maps_of_their_own_stay_in_the_engine_if_no_coding_fits(monkeypatch):
    monkeypatch.setattr(fusing, "_extra_codings", lambda *_: [])
    detector = lift(tasks.raw_levels([-1, 4, 10], anchors=2)).detector
    fusion, _ = fusing.describe(detector)
    assert detector.extras and fusion.decoded == ("boxes", "scores")
    assert {channels for channels, *_ in fusion.shapes} == {2, 8}


@pytest.mark.parametrize("file", REAL)
def test_real_exports(shared, file):
    assert_fused(emitted_graphs.read(shared / "models" / file))


@pytest.mark.parametrize(
    "change",
    [
        np.array([1, 1, 1.01, 1, 1, 1, 1], np.float32)[:, None],  # wider boxes
        np.array([1, 1, 1, 1, 0.99, 0.99, 0.99], np.float32)[:, None],  # weaker scores
    ],
)
def test_a_head_that_does_anything_more_is_not_fused(change):
    assert_fused(lift(heads.yolov8()).detector)
    edited = heads.yolov8(edit=lambda net, table: [net.op("Mul", table, change)])
    assert fusing.describe(lift(edited, head="yolov8").detector) is None


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fusing") / "bundle"
    return open_bundle(trtfit.convert(sample.MODEL, folder, target="jetpack-4.4", nms="none"))


def test_the_bundle_holds_it_in_format_1(bundle):
    fusion = bundle.manifest.fusion
    assert '"format": 1' in (bundle.folder / "manifest.json").read_text()
    assert_decodes_as(
        load(bundle.checked("model.onnx")), fusion, load_rows(bundle.checked(ROWS), fusion, 252), bundle.manifest.input
    )


@pytest.mark.parametrize("less", [(1, 0, 0), (0, 1, 0)], ids=["a channel", "a row"])
def test_rows_that_would_make_the_kernel_read_past_a_map_are_refused(bundle, less):
    fusion = bundle.manifest.fusion
    with pytest.raises(trtfit.BadInput, match="does not fit"):
        load_rows(bundle.checked(ROWS), fusion._replace(shapes=np.subtract(fusion.shapes, less)), 252)
