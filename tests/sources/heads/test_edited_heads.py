"""A head whose last layers were rearranged is read as its model means it, or not at all."""

import contextlib
import json
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest
from support import edits, heads
from support.answers import assert_same
from support.lifting import assert_read_as_meant, lift
from support.references import assert_reproduces

import trtfit
from trtfit import BadInput, Refused, sources
from trtfit.core.bundle import open_bundle
from trtfit.graph.builder import integers
from trtfit.sources.heads.families import FAMILIES
from trtfit.sources.hints import Hints
from trtfit.sources.lifted import Unknown


def v5(edit, **options):
    return heads.yolov5_by_scale(edit=edit, **options)


def v8(edit, **options):
    return heads.yolov8(edit=edit, rows_first=True, **options)


def clipped(net, table):
    (corners,) = edits.boxes_by(edits.TO_CORNERS, 8)(net, table)
    boxes = net.op("Min", net.op("Relu", net.slice(corners, 2, 0, 4)), heads.EXTENT)
    return [net.concat([boxes, net.slice(table, 2, 4, 8)], 2)]


def in_fractions(net, table):
    return [net.op("Div", table, np.float32([*heads.EXTENT, 1, 1, 1, 1]))]


READ = {
    "v5, folded": (lambda: v5(edits.folded()), "YOLOv5/v7"),
    "v5, folded, one class": (lambda: v5(edits.folded(), classes=1), "YOLOv5/v7"),
    "v5, kept and folded": (lambda: v5(edits.folded(True)), "YOLOv5/v7"),
    "v5, kept and folded, one class": (lambda: v5(edits.folded(True), classes=1), "YOLOv5/v7"),
    "v5, objectness last": (lambda: v5(edits.columns(0, 1, 2, 3, 5, 6, 7, 4)), "YOLOv5/v7"),
    "v5, corners by a matrix": (lambda: v5(edits.boxes_by(edits.TO_CORNERS, 8)), "YOLOv5/v7"),
    "v5, in fractions": (lambda: v5(in_fractions), "YOLOv5/v7"),
    "v5, score and label": (lambda: v5(edits.best_class("before")), "YOLOv5/v7"),
    "v5, as DeepStream-Yolo": (lambda: v5(edits.best_class("after")), "YOLOv5/v7"),
    "v5, as DeepStream-Yolo, one class": (lambda: v5(edits.best_class("after"), classes=1), "YOLOv5/v7"),
    "v5, three outputs": (lambda: v5(edits.best_class("after", True, False, label_type=7)), "YOLOv5/v7"),
    "v8, score and label": (lambda: v8(edits.best_class()), "YOLOv8/11"),
    "v8, score and label, one class": (lambda: v8(edits.best_class(), classes=1), "YOLOv8/11"),
    "v8, score and label, four classes": (lambda: v8(edits.best_class(), classes=4), "YOLOv8/11"),
    "v8, three outputs": (lambda: v8(edits.best_class(apart=True)), "YOLOv8/11"),
    "yolox, as DeepStream-Yolo": (lambda: heads.yolox(decoded=True, edit=edits.best_class("after")), "YOLOX"),
    "yolox, folded": (lambda: heads.yolox(edit=edits.folded()), "YOLOX"),
    "ssd, background moved last": (lambda: heads.ssd(edit=edits.columns(1, 2, 3, 0)), "SSD (scores and boxes)"),
    "ssd, trained with the background last": (lambda: heads.ssd(trained_background=3), "SSD (scores and boxes)"),
    "detr, no object moved first": (lambda: heads.detr(edit=edits.columns(5, 0, 1, 2, 3, 4)), "DETR"),
}


@pytest.mark.parametrize(("make", "family"), READ.values(), ids=READ)
def test_it_is_read_as_its_stock_model(make, family):
    export = make()
    lifted = lift(export)
    assert lifted.detector.family == family
    assert_read_as_meant(lifted, export)


def test_a_model_that_gives_one_label_a_box_keeps_to_that():
    assert lift(v8(edits.best_class())).detector.selection.best_class_only


def test_boxes_that_the_model_clips_are_still_known_for_corners():
    assert lift(v5(clipped)).detector.head.description.boxes.coding == "corners"


@pytest.mark.parametrize("order", [np.roll(np.arange(126), 6), np.arange(126)[::-1]], ids=["coarse first", "reversed"])
def test_undecoded_rows_get_the_cells_that_they_come_from(order):
    export = heads.yolox(edit=edits.rows(order))
    assert_read_as_meant(lift(export), export, rows=order)


def test_a_background_keeps_its_number_wherever_its_column_is():
    assert lift(heads.ssd(edit=edits.columns(1, 2, 3, 0))).detector.classes.ids == (1, 2, 3)
    assert lift(heads.ssd(trained_background=3)).detector.classes.ids == (0, 1, 2)


def angle(net, table):
    return net.op("Sigmoid", net.layer(1))


def score_alone(net, table):
    return [net.slice(table, 2, 0, 4), net.reduce_max(net.slice(table, 2, 4, 99), 2)]


def objectness_apart(net, table):
    return [net.slice(table, 2, *part) for part in ((0, 4), (4, 5), (5, 99))]


TOP_LEFT = [[1, 0, 0, 0], [0, 1, 0, 0], [-0.5, 0, 1, 0], [0, -0.5, 0, 1]]
NOT_READ = {
    "v5, y first": (lambda: v5(edits.columns(1, 0, 3, 2, 4, 5, 6, 7)), "neither x1, y1"),
    "v5, height before width": (lambda: v5(edits.columns(0, 1, 3, 2, 4, 5, 6, 7)), "neither x1, y1"),
    "v5, top left and size": (lambda: v5(edits.boxes_by(TOP_LEFT, 8)), "neither x1, y1"),
    "v8, top left and size": (lambda: v8(edits.boxes_by(TOP_LEFT, 7)), "neither x1, y1"),
    "v5, for a picture of twice the size": (lambda: v5(edits.boxes_by(2 * np.eye(4), 8)), "neither x1, y1"),
    "v5, scores first": (lambda: v5(edits.columns(4, 5, 6, 7, 0, 1, 2, 3)), "no known head"),
    "v5, objectness dropped": (lambda: v5(edits.columns(0, 1, 2, 3, 5, 6, 7)), "reaches no output"),
    "v5, objectness among the classes": (lambda: v5(edits.columns(0, 1, 2, 3, 5, 4, 6, 7)), ""),
    "v5, classes reversed": (lambda: v5(edits.columns(0, 1, 2, 3, 4, 7, 6, 5)), "not in the order"),
    "v5, objectness as an output": (lambda: v5(objectness_apart), ""),
    "yolox, objectness as an output": (lambda: heads.yolox(decoded=True, edit=objectness_apart), ""),
    "yolox, objectness dropped": (lambda: heads.yolox(edit=edits.columns(0, 1, 2, 3, 5, 6, 7)), ""),
    "yolox, y first": (lambda: heads.yolox(edit=edits.columns(1, 0, 3, 2, 4, 5, 6, 7)), ""),
    "v8, labels from 1": (lambda: v8(edits.best_class(label_shift=1)), ""),
    "v8, a best score and no label": (lambda: v8(score_alone), "best of several classes"),
    "v8, an angle from 0 to 1": (lambda: v8(edits.with_column(angle)), "angle"),
    "v8, one class and an angle": (lambda: v8(edits.with_column(angle), classes=1), "angle"),
    "ssd, background among the classes": (lambda: heads.ssd(edit=edits.columns(1, 0, 2, 3)), ""),
    "ssd, scores in another order than boxes": (lambda: heads.ssd(edit=edits.rows(np.arange(252)[::-1])), ""),
}


@pytest.mark.parametrize(("make", "reason"), NOT_READ.values(), ids=NOT_READ)
@pytest.mark.slow(keep=3)
def test_what_cannot_be_shown_is_raw_and_no_head_will_take_it(make, reason):
    export = make()
    unknown = lift(export)
    assert isinstance(unknown, Unknown) and reason in unknown.reason and not unknown.heads
    for family in FAMILIES:
        with pytest.raises(BadInput, match="--head"):
            lift(export, head=family.name)


def test_columns_that_come_from_the_boxes_are_no_classes():
    export = v8(edits.with_column(lambda net, table: net.op("Sigmoid", net.op("Mul", net.slice(table, 2, 0, 2), 0.01))))
    assert "2 more numbers" in lift(export).reason
    assert_read_as_meant(lift(export, head="yolov8"), export)


def test_names_in_the_metadata_settle_an_objectness_and_must_agree():
    def named(export, count):
        export.model.metadata_props["names"] = json.dumps([f"thing {number}" for number in range(count)])
        return export

    assert "does not show whether" in lift(heads.anchor_free_table()).reason
    export = named(heads.anchor_free_table(), 3)
    assert_read_as_meant(lift(export), export)
    assert lift(named(heads.anchor_free_table(), 2)).detector.classes.names == ("thing 0", "thing 1")
    assert "give 3 classes, and its metadata names 4" in lift(named(heads.yolov5(), 4)).reason
    with pytest.raises(BadInput, match="metadata names 2"):
        lift(named(heads.yolov8(), 2), head="yolov8")


def scaled(gain, offset=0.0):
    return lambda net, picture: net.op("Add", net.op("Mul", picture, gain), offset)


def swapped(net, picture):
    return net.op("Gather", picture, integers(2, 1, 0), axis=1)


@pytest.mark.parametrize(
    ("make", "front", "expected"),
    [
        (heads.yolov5, scaled(1 / 255), ("rgb", 0, 1)),
        (heads.yolov5, scaled(0.5, 0.5), ("rgb", 127.5, 127.5)),
        (heads.yolov5, scaled(4.4, -2.1), ("rgb", 0, 255)),
        (heads.yolov5, swapped, ("bgr", 0, 255)),
        (heads.yolox, scaled(255.0), ("bgr", 0, 255)),
        (heads.yolox, swapped, ("rgb", 0, 1)),
        (heads.ssd, scaled(1 / 128, -127 / 128), ("rgb", 0, 1)),
        (heads.ssd, scaled(2.0, -1.0), ("rgb", 0, 255)),
        (heads.ssd, scaled(1.0, -117.0), ("rgb", 0, 1)),
    ],
)
def test_what_a_model_does_to_its_pixels_is_not_done_twice(make, front, expected):
    conventions = lift(make(front=front)).conventions
    assert (conventions.channels, conventions.mean[0], conventions.std[0]) == expected


def test_a_scaling_that_fits_no_usual_pixels_is_a_question():
    with pytest.raises(BadInput, match="Give --mean and --std"):
        lift(heads.yolov5(front=scaled(0.1)))
    assert lift(heads.yolov5(front=scaled(0.1)), std=(25.5,) * 3).detector


@pytest.mark.parametrize(("make", "gain", "std"), [(heads.yolov5, 1 / 255, 1), (heads.yolox, 4, 255)])
def test_a_scaling_inside_the_weights_is_noticed(tmp_path, make, gain, std):
    model = make(gain=gain).save(tmp_path / "m.onnx")
    with pytest.raises(Refused, match=f"another scale.*--std {std} "):
        trtfit.convert(model, tmp_path / "out", target="trt-8.5")
    assert trtfit.convert(model, tmp_path / "out", target="trt-8.5", std=(std,) * 3)


@pytest.mark.parametrize("operator", ["Mul", "Div"])
def test_a_second_input_is_taken_for_the_pictures_size_only_if_it_scales_the_boxes(operator):
    export = heads.detr(reference_points=True)
    graph, size = export.model.graph, ir.val("size", ir.DataType.INT64, [1, 2])
    build = heads.Builder(graph, "sized/")
    graph.inputs.append(size)
    factors = build.op("Cast", build.reshape(build.concat([size, size], 1), 1, 1, 4), to=1)
    graph.outputs[1] = build.op(operator, graph.outputs[1], factors)
    graph.outputs[1].type = ir.TensorType(ir.DataType.FLOAT)
    with contextlib.nullcontext() if operator == "Mul" else pytest.raises(BadInput, match="scale the boxes"):
        assert lift(export, head="rt-detr").detector.head.description.boxes.units == "fractions"


def test_the_real_d_fine_gives_its_frameworks_boxes(shared, tmp_path):
    folder = shared / "models/dfine_two_input"
    bundle = trtfit.convert(folder / "dfine-thin.onnx", tmp_path / "out", target="jetpack-5.1")
    expected = json.loads((folder / "reference.json").read_text())["images"]["probe.png"]
    expected = [dict(one, box=np.clip(one["box"], 0, 320)) for one in expected]
    assert_same(trtfit.load(bundle, backend="onnxruntime", threshold=0.3)(folder / "probe.png"), expected, 0.99, 0.002)


@pytest.mark.parametrize(
    ("model", "head"),
    [
        ("ultralytics_obb/yolo11n-thin-obb.onnx", "yolov8"),
        ("onnx_ultraface/version-RFB-320.onnx", "yolov5"),
        ("onnx_ultraface/version-RFB-320.onnx", "yolov4"),
        ("onnx_yolov5n/yolov5n.onnx", "yolov8"),
    ],
)
def test_real_models_refuse_a_head_that_is_not_theirs(shared, model, head):
    with pytest.raises(BadInput, match=f"--head {head} expects"):
        sources.read(shared / "models" / model, Hints(head=head))


@pytest.fixture(scope="module")
def edited(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    subprocess.run([sys.executable, shared / "bin/edited-heads", folder], check=True)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *(f"yolov5.{each}" for each in ("score_and_label", "three_outputs", "objectness_folded", "objectness_last")),
        *(f"yolov8.{each}" for each in ("score_and_label", "three_outputs", "corners_by_matrix")),
    ],
)
def test_real_edited_exports_give_their_stock_models_reference(shared, edited, tmp_path, name):
    bundle = trtfit.convert(edited / f"{name}.onnx", tmp_path / "out", target="jetpack-4.4", nms="none")
    folder = shared / "models" / {"yolov5": "onnx_yolov5n", "yolov8": "onnx_yolov8"}[name[:6]]
    reference = json.loads((folder / "reference.json").read_text())
    reference["images"] = {"probe.png": reference["images"]["probe.png"]}
    (tmp_path / "reference.json").write_text(json.dumps(reference))
    assert open_bundle(bundle).manifest.input
    assert_reproduces(bundle, tmp_path / "reference.json", folder)
