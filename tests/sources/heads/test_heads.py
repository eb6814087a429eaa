"""Each family's head is told by its graph, and read as its exporter meant it."""

import contextlib

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support import heads
from support.lifting import PICTURE, assert_read_as_meant, lift
from support.rtx import build_with_rtx

import trtfit
from trtfit import BadInput, sources
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.manifest import FP32_PREFIX
from trtfit.core.comparing.tolerances import Tolerance
from trtfit.sources.heads.families import FAMILIES
from trtfit.sources.hints import Hints
from trtfit.sources.lifted import Unknown

EXPORTS = {
    "tensorflow yolov3": (heads.yolov3, {}, "YOLOv3"),
    "yolov4": (heads.yolov4, {}, "YOLOv4"),
    "yolov4, one class": (heads.yolov4, {"classes": 1}, "YOLOv4"),
    "yolov4, batch of 4": (heads.yolov4, {"batch": 4}, "YOLOv4"),
    "yolov5": (heads.yolov5, {}, "YOLOv5/v7"),
    "yolov5, one class": (heads.yolov5, {"classes": 1}, "YOLOv5/v7"),
    "yolov5, raw maps too": (heads.yolov5, {"raw_maps": True}, "YOLOv5/v7"),
    "yolov5, channels last": (heads.yolov5, {"channels_last": True}, "YOLOv5/v7"),
    "yolov5, by scale": (heads.yolov5_by_scale, {}, "YOLOv5/v7"),
    "yolov5, by scale, one class, batch of 2": (heads.yolov5_by_scale, {"classes": 1, "batch": 2}, "YOLOv5/v7"),
    "yolov6": (heads.yolov6, {}, "YOLOv5/v7"),
    "yolov8": (heads.yolov8, {}, "YOLOv8/11"),
    "yolov8, one class": (heads.yolov8, {"classes": 1}, "YOLOv8/11"),
    "yolov8, six columns": (heads.yolov8, {"classes": 2, "rows_first": True}, "YOLOv8/11"),
    "yolov8, more classes than boxes": (heads.yolov8, {"classes": 200}, "YOLOv8/11"),
    "yolov8, opset 18, batch of 3": (heads.yolov8, {"opset": 18, "batch": 3}, "YOLOv8/11"),
    "yolov10": (heads.yolov10, {}, "YOLOv10/26"),
    "yolov10, one class": (heads.yolov10, {"classes": 1}, "YOLOv10/26"),
    "yolov10, four classes": (heads.yolov10, {"classes": 4}, "YOLOv10/26"),
    "yolox": (heads.yolox, {}, "YOLOX"),
    "yolox, decoded": (heads.yolox, {"decoded": True, "classes": 1}, "YOLOX"),
    "ssd, four score columns": (heads.ssd, {}, "SSD (scores and boxes)"),
    "detr": (heads.detr, {}, "DETR"),
    "detr, four logits": (heads.detr, {"classes": 3}, "DETR"),
}


@pytest.mark.parametrize(("make", "options", "family"), EXPORTS.values(), ids=EXPORTS)
def test_a_head_is_recognised_with_no_names_or_metadata(make, options, family):
    export = make(**options)
    before = ir.to_proto(export.model)
    lifted = lift(export)
    assert lifted.detector.family == family
    assert_read_as_meant(lifted, export)
    assert ir.to_proto(export.model) == before


@pytest.mark.parametrize(
    "make", [heads.yolov3, heads.yolov4, heads.yolov5_by_scale, heads.yolov8, heads.yolov10, heads.yolox, heads.detr]
)
@pytest.mark.slow(keep=2)
def test_a_dynamic_batch_verifies_and_builds(tmp_path, make):
    bundle = trtfit.convert(make().save(tmp_path / "m.onnx"), tmp_path / "out", target="rtx", batch=(1, 2, 2))
    assert open_bundle(bundle).manifest.variants[0].inputs[0].shape == (-1, 3, heads.HEIGHT, heads.WIDTH)
    assert build_with_rtx(bundle / "model.onnx")


@pytest.mark.parametrize("best_only", [False, True])
def test_an_nms_free_head_loses_its_top_k_and_keeps_its_meaning(best_only):
    lifted = lift(heads.yolov10(best_only=best_only))
    selection = lifted.detector.selection
    assert (selection.iou_threshold, selection.max_detections, selection.best_class_only) == (None, 20, best_only)
    assert not {"TopK", "Mod", "GatherElements"} & {node.op_type for node in lifted.detector.trunk.graph}
    (answer,) = lifted.original.answer([PICTURE])
    assert len(answer.chosen.scores) == 20 and answer.chosen.scores[0] == answer.scores.max()


@pytest.mark.parametrize(
    ("options", "rewritten"), [({}, True), ({"strides": (16, 32, 8)}, True), ({"power": 2.01}, False)]
)
def test_a_yolov5s_decoding_is_rewritten_only_where_that_changes_nothing(options, rewritten):
    export = heads.yolov5_by_scale(**options)
    lifted = lift(export)
    assert ({value.producer().op_type for value in lifted.detector.trunk.graph.outputs} == {"Conv"}) == rewritten
    assert_read_as_meant(lifted, export)


def test_decoding_stays_in_fp32_and_the_layers_do_not():
    kept = {node.op_type for node in lift(heads.yolov5()).detector.trunk.graph if node.name.startswith(FP32_PREFIX)}
    assert {"Sigmoid", "Mul", "Concat"} <= kept and "Conv" not in kept


def test_a_layout_of_two_families_is_a_question():
    export = heads.detr(reference_points=True)
    with pytest.raises(BadInput, match="more than one family") as error:
        lift(export)
    assert all(f"--head {name}:" in str(error.value) for name in ["rt-detr", "deformable-detr", "none"])
    assert_read_as_meant(lift(export, head="deformable-detr"), export)
    assert isinstance(lift(export, head="none"), Unknown)


@pytest.mark.parametrize(
    ("export", "offered", "answer"),
    [
        (heads.bare_table, ("yolov5", "yolov8", "yolox"), "yolov8"),
        (lambda: heads.yolov8(apart=True), ("yolov8",), "YOLO11"),
    ],
)
def test_a_head_that_the_graph_does_not_show_stays_raw_until_it_is_named(export, offered, answer):
    export = export()
    unknown = lift(export)
    assert unknown.heads == offered and all(f"--head {name}" in unknown.reason for name in offered)
    assert_read_as_meant(lift(export, head=answer), export)


def test_masks_or_keypoints_are_never_taken_for_classes():
    export = heads.yolov8(extra=32)
    assert "YOLOv8/11 that also gives 32 more numbers for each box" in lift(export).reason
    lifted = lift(export, head="yolov8")
    assert_read_as_meant(lifted, export)
    assert any(claim.status == "approximate" and "leaves out" in claim.text for claim in lifted.claims)


def test_a_rotated_box_is_not_offered_without_its_angle():
    reason = lift(heads.yolov8(extra=1)).reason
    assert "1 more number for each box" in reason and "--head" not in reason


def test_metadata_of_another_task_counts_and_still_gives_the_size():
    export = heads.yolov8()
    export.model.graph.inputs[0].shape = ir.Shape(["batch", 3, "height", "width"])
    export.model.metadata_props.update(task="pose", imgsz="[64, 96]")
    unknown = lift(export)
    assert "keypoints" in unknown.reason and list(unknown.model.graph.inputs[0].shape)[1:] == [3, 64, 96]


def test_offsets_without_their_anchors_keep_raw_outputs():
    assert "anchors that are not in the file" in lift(heads.ssd(decoded=False)).reason


@pytest.mark.parametrize(
    ("export", "allowed"),
    [
        (heads.yolov3, {"yolov3", "yolov5"}),
        (heads.yolov4, {"yolov4"}),
        (heads.yolov5_by_scale, {"yolov5"}),
        (heads.yolov8, {"yolov8"}),
        (heads.yolov10, {"yolov10"}),
        (heads.yolox, {"yolox"}),
        (heads.ssd, {"ssd"}),
        (lambda: heads.yolov8(extra=1), set()),
    ],
)
@pytest.mark.slow(keep=2)
def test_a_head_against_the_evidence_is_refused(export, allowed):
    export, taken = export(), set()
    for family in FAMILIES:
        with contextlib.suppress(BadInput):
            assert_read_as_meant(lift(export, head=family.name), export)
            taken.add(family.name)
    assert taken == allowed


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"head": "yolov99"}, "unknown head 'yolov99'. Choose one of: .*yolov3"),
        ({"head": "ssd"}, "--head ssd expects boxes.* could be read as .*yolov8"),
        ({"size": (120, 128)}, "exported for 96x64"),
    ],
)
def test_flags_that_do_not_fit(hints, message):
    with pytest.raises(BadInput, match=message):
        lift(heads.yolov8(), **hints)


def test_free_sizes_come_from_the_flag_or_the_metadata():
    export = heads.yolov8()
    export.model.graph.inputs[0].shape = ir.Shape(["batch", 3, "height", "width"])
    with pytest.raises(BadInput, match="--size"):
        lift(export)
    assert lift(export, size=(96, 64)).detector.input[:2] == (96, 64)
    export.model.metadata_props["imgsz"] = "[64, 96]"
    assert_read_as_meant(lift(export), export)


def test_an_fp16_export_is_read_in_fp32():
    export = heads.yolov5()
    proto = ir.to_proto(export.model)
    del proto.graph.value_info[:]
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
            )
    lifted = sources.lift_onnx(ir.from_proto(proto), Hints())
    assert lifted.detector.trunk.graph.inputs[0].dtype == ir.DataType.FLOAT
    assert_read_as_meant(lifted, export, Tolerance(0.005, 0.005))


def test_pixels_come_from_the_flags_then_the_model_then_the_family():
    def pixels(export, **hints):
        spec = lift(export, **hints).detector.input
        return spec.channels, round(1 / spec.scale[0], 3), spec.offset[0], spec.fit, spec.fill[0]

    assert pixels(heads.yolov5()) == ("rgb", 255, 0, "letterbox", 114)
    assert pixels(heads.yolox()) == ("bgr", 1, 0, "corner", 114)
    assert pixels(heads.yolov5(divide_by=255.0)) == ("rgb", 1, 0, "letterbox", 114)
    export = heads.yolov5()
    export.model.metadata_props.update({"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"})
    assert pixels(export) == ("bgr", 127.5, -1, "letterbox", 114)
    flags = {"channels": "rgb", "mean": (0, 0, 0), "std": (2, 2, 2), "fit": "corner", "fill": 0}
    assert pixels(export, **flags) == ("rgb", 2, 0, "corner", 0)


def test_the_background_has_no_class():
    assert lift(heads.ssd()).detector.classes.ids == (1, 2, 3)
    assert lift(heads.detr()).detector.classes.ids == (0, 1, 2, 3, 4)
