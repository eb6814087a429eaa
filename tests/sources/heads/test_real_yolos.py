"""Models from the real exporters, held to the detections that their own frameworks gave."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image
from support.rtx import build_with_rtx

import trtfit
from trtfit.core.bundle import open_bundle
from trtfit.core.steps.selecting import iou

WITH_REFERENCES = [
    "darknet_yolo_fastest_1.1/yolo-fastest-1.1.cfg",
    "torch_yolov4_dynamic/yolov4_-1_3_416_416_dynamic.onnx",
    "onnx_yolov10/yolov10n-thin.onnx",
    "darknet_mobilenetv2_yolov3_nano/MobileNetV2-YOLOv3-Nano-coco.weights",
    "onnx_yolov5n/yolov5n.onnx",
    "onnx_yolov8/yolov8n-thin.onnx",
]
# Model, picture, and the best detections as they were seen drawn on it.
WITHOUT_REFERENCES = {
    "onnx_yolox_nano/yolox_nano.onnx": (
        "photos/dog.jpg",
        [(16, (133, 207, 326, 543)), (1, (56, 137, 572, 423)), (2, (466, 78, 692, 171))],
    ),
    "onnx_ultraface/version-RFB-320.onnx": ("coco/val2017/000000308394.jpg", [(1, (125, 187, 168, 236))]),
}


def assert_matches_probe(bundle, folder):
    expected = json.loads((folder / "reference.json").read_text("utf-8"))["images"]["probe.png"]
    found = trtfit.load(bundle, backend="onnxruntime", threshold=0.3)(folder / "probe.png")
    limits = Image.open(folder / "probe.png").size * 2
    assert [each.class_id for each in found] == [each["class_id"] for each in expected]
    np.testing.assert_allclose([each.score for each in found], [each["score"] for each in expected], atol=1e-3)
    boxes = np.clip([each["box"] for each in expected], 0, limits)
    np.testing.assert_allclose([each.box for each in found], boxes, atol=0.1)


@pytest.mark.parametrize("name", WITH_REFERENCES[:3])
def test_the_oldest_target_gives_the_reference_and_has_no_shape_arithmetic(shared, tmp_path, name):
    model = shared / "models" / name
    bundle = trtfit.convert(model, tmp_path / "out", target="jetpack-4.4")
    assert_matches_probe(bundle, model.parent)
    graph = onnx.load(bundle / "model.onnx").graph
    assert not {"Shape", "Range", "ConstantOfShape", "Mod"} & {node.op_type for node in graph.node}
    wide = [onnx.numpy_helper.to_array(each) for each in graph.initializer if each.data_type == onnx.TensorProto.INT64]
    assert all(np.abs(each).max() < 2**31 for each in wide)


@pytest.mark.parametrize("name", [*WITH_REFERENCES, *WITHOUT_REFERENCES])
def test_the_rtx_bundle_builds_and_finds_the_same(shared, tmp_path, name):
    model = shared / "models" / name
    bundle = trtfit.convert(model, tmp_path / "out", target="rtx")
    if name in WITH_REFERENCES:
        assert_matches_probe(bundle, model.parent)
    else:
        picture, expected = WITHOUT_REFERENCES[name]
        found = trtfit.load(bundle, backend="onnxruntime", threshold=0.5)(shared / picture)
        assert [each.class_id for each in found] == [class_id for class_id, _ in expected]
        assert (iou(np.array([each.box for each in found]), np.array([box for _, box in expected])) > 0.9).all()
    assert build_with_rtx(bundle / "model.onnx")


def test_an_unknown_head_keeps_its_raw_outputs_and_says_so(shared, tmp_path, capsys):
    model = onnx.load(shared / "models/onnx_fastestdet/FastestDet.onnx")
    model.graph.node.append(onnx.helper.make_node("Exp", [model.graph.output[0].name], ["unlike_any_head"]))
    model.graph.output[0].name = "unlike_any_head"
    onnx.save(model, tmp_path / "changed.onnx")
    bundle = trtfit.convert(tmp_path / "changed.onnx", tmp_path / "out", target="rtx")
    assert "no known head" in capsys.readouterr().err
    assert [(each.role, each.shape) for each in open_bundle(bundle).manifest.variants[0].outputs] == [
        ("raw", (1, 85, 22, 22))
    ]
    assert build_with_rtx(bundle / "model.onnx")
