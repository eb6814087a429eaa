"""Keypoints, rotated boxes and masks are recognised by what the graph computes, and so are heads by their outputs."""

import json

import pytest
from support import heads, tasks
from support.lifting import assert_read_as_meant, lift

from trtfit import BadInput
from trtfit.detector.head.binding import bind
from trtfit.sources.head_file import read_head_file
from trtfit.sources.heads.families import HEAD_FILES
from trtfit.sources.lifted import Lifted, Unknown

EXPORTS = {
    "YOLOv8/11-pose": [
        tasks.pose,
        lambda: tasks.pose(2, 3, 2),
        lambda: tasks.pose(3, 2, 3),
        lambda: tasks.pose(1, 1, 3),
    ],
    "YOLOv8/11-seg": [tasks.seg, lambda: tasks.seg(1, 1), lambda: tasks.seg(32, 32)],
    "YOLOv8/11-obb": [tasks.obb, lambda: tasks.obb(1)],
    "YOLOv10/26-pose": [lambda: tasks.pose(2, end="listed")],
    "YOLOv10/26-seg": [lambda: tasks.seg(end="listed")],
    "YOLOv10/26-obb": [lambda: tasks.obb(end="listed")],
    "YOLOv5/v7-seg": [tasks.yolov5_seg, lambda: tasks.yolov5_seg(1)],
    "YOLOv5-face": [tasks.yolov5_face],
    "PicoDet": [tasks.picodet, lambda: tasks.with_scale_factor(tasks.picodet())],
    "RF-DETR": [tasks.rf_detr],
}


@pytest.mark.parametrize(("title", "make"), [(title, make) for title, makers in EXPORTS.items() for make in makers])
def test_it_is_recognised_with_no_names_or_metadata(title, make):
    lifted = lift(export := make())
    assert lifted.detector.family == title and not lifted.claims
    assert_read_as_meant(lifted, export, target="jetpack-5.1" if title == "RF-DETR" else "jetpack-4.4")


UNCLEAR = {
    "degrees": lambda: tasks.obb(told=lambda net, angles: net.op("Mul", angles, 57.3)),
    "the other way round": lambda: tasks.obb(told=lambda net, angles: net.op("Neg", angles)),
    "from the other axis": lambda: tasks.obb(told=lambda net, angles: net.op("Add", angles, 1.5708)),
    "a number that turns nothing": lambda: heads.yolov8(extra=1),
    "numbers that are no points": lambda: heads.yolov8(extra=6),
    "other prototypes than weights": lambda: tasks.seg(prototypes=5),
    "a scale that is applied otherwise": lambda: tasks.with_scale_factor(tasks.picodet(), "Mul"),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_what_the_graph_does_not_show_stays_raw(name):
    assert isinstance(lift(UNCLEAR[name]()), Unknown)


def test_a_plain_familys_name_still_gives_boxes_alone_and_a_tasks_must_fit():
    assert lift(tasks.seg(), head="yolov8").detector.extras is None
    assert lift(tasks.seg(), head="YOLO11-seg").detector.extras.kind == "masks"
    with pytest.raises(BadInput, match="could be read as .*yolov8-seg"):
        lift(tasks.seg(), head="yolov8-pose")


BY_OUTPUTS = [
    ("YuNet", "keypoints", lambda: tasks.raw_levels([-1, -1, 4, 10])),
    ("YuNet", "keypoints", lambda: tasks.raw_levels([10, -1, 4, -1], order=lambda outputs: outputs[::-1])),
    ("SCRFD", "keypoints", lambda: tasks.raw_levels([-1, 4, 10], anchors=2)),
    ("SCRFD", None, lambda: tasks.raw_levels([-1, 4], anchors=2)),
    ("NanoDet", None, lambda: tasks.raw_levels([32, -32])),
    ("NanoDet", None, lambda: tasks.raw_table([-3, 32])),
    ("NanoDet-Plus", None, lambda: tasks.raw_table([-1, 32], strides=(8, 16, 32, 64))),
    (None, None, lambda: tasks.raw_table([-3, 44])),  # more bins
    (None, None, lambda: tasks.raw_table([-20, 16])),  # fewer
    (None, None, lambda: tasks.raw_table([32, -40])),
    ("PicoDet", None, lambda: tasks.raw_levels([-5, 32], strides=(8, 16, 32, 64))),
    ("YOLOv8-face", "keypoints", lambda: tasks.raw_maps(64, 1, 15)),
    (None, None, lambda: tasks.raw_maps(64, 16)),  # the same shapes, of a YOLOv8 with 16 classes
    (None, None, lambda: tasks.raw_levels([1, 4, 10], anchors=2)),  # scores that are logits
    (None, None, lambda: tasks.raw_levels([-2, 4, 10], anchors=2)),
    (None, None, lambda: tasks.raw_levels([-1, 4, 10, 6], anchors=2)),
]


@pytest.mark.parametrize(("title", "kind", "make"), BY_OUTPUTS)
def test_a_head_that_is_not_in_the_file_is_recognised_only_where_its_outputs_leave_no_doubt(title, kind, make):
    lifted = lift(make())
    found = isinstance(lifted, Lifted) and (
        lifted.detector.family,
        lifted.detector.extras and lifted.detector.extras.kind,
    )
    assert found == (title is not None and (title, kind))


def test_columns_count_from_the_end_and_the_scores_stop_before_them():
    file, shapes = read_head_file(HEAD_FILES["nanodet-plus"]), {"table": (1, 85, 37)}
    head = bind(file.head, shapes, (64, 64))
    assert (head.columns(head.description.scores), head.columns(head.description.boxes)) == (range(5), range(5, 37))
    with pytest.raises(BadInput, match="boxes.column"):
        bind(file.head, {"table": (1, 85, 30)}, (64, 64))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keypoints": {"outputs": [6, 7, 8], "count": 6}}, "keypoints.column: it reads columns 0 to 11"),
        ({"keypoints": {"outputs": [6, 7, 8], "count": 3, "confidence": "none"}}, "keypoints.confidence"),
        ({"keypoints": {"outputs": [6, 7, 8], "count": 5, "units": "pixels", "scale": 2}}, "keypoints.scale"),
        ({"angle": {"outputs": [6, 7, 8]}}, "angle: a head has only one"),
        ({"keypoints": None, "angle": {"outputs": [6, 7, 8]}}, "angle: it needs boxes"),
        ({"keypoints": None, "masks": {"outputs": [6, 7, 8], "prototypes": 0}}, "masks.prototypes"),
    ],
)
def test_a_head_files_extras_are_held_to_the_graph(tmp_path, changes, message):
    (tmp_path / "head.json").write_text(json.dumps(json.loads(HEAD_FILES["scrfd"].read_text()) | changes))
    with pytest.raises(BadInput, match=message):
        lift(tasks.raw_levels([-1, 4, 10], anchors=2), head=str(tmp_path / "head.json"))
