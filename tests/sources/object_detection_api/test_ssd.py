"""Object Detection API SSDs convert, however their owners have edited them."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support import sample
from support.families import taking_turns
from support.references import assert_reproduces
from support.rtx import build_with_rtx

import trtfit
from trtfit import rules, targets
from trtfit.core.bundle import open_bundle
from trtfit.graph import files
from trtfit.graph.edit import static_shape
from trtfit.graph.fold import fold

TARGETS = ["jetpack-4.4", "jetpack-4.6", "jetpack-5.1", "jetpack-6.2", "trt-11", "rtx"]
REAL = [
    "tf1_ssdlite_mobilenet_v3_small/model_opset10.onnx",
    "tf1_ssdlite_mobilenet_v3_small/model_opset13.onnx",
    "tf1_trained_ssdlite_pedestrian/model_opset11.onnx",
    "tf2_ssd_mobilenet_v2_320/model_opset13.onnx",
    "tf2_ssd_mobilenet_v2_90_classes/model_opset13.onnx",
    "tf2_ssd_resnet50_v1_fpn_640/model_opset11.onnx",
    "tf2_efficientdet_d0/model_opset13.onnx",
]


def assert_fit_for(bundle, target):
    for variant in open_bundle(bundle).manifest.variants:
        onnx.checker.check_model(bundle / variant.file)
        model = files.load(bundle / variant.file)
        assert not {"Loop", "If", "NonMaxSuppression"} & {node.op_type for node in model.graph}
        assert all(static_shape(value) for value in (*model.graph.inputs, *model.graph.outputs))
        assert [finding.problem for finding in rules.check(model, targets.find(target)) if finding.blocks] == []
    if target == "rtx":
        build_with_rtx(bundle / "model.onnx")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow(keep=1)
def test_the_sample_finds_its_shapes(target, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "a bundle", target=target)
    assert_fit_for(bundle, target)
    sample.assert_finds_the_shapes(trtfit.load(bundle, backend="onnxruntime")(sample.PICTURE))


@pytest.mark.parametrize(("model", "target"), taking_turns(REAL, TARGETS))
def test_real_exports_give_tensorflows_answers(model, target, shared, tmp_path):
    path = shared / "models" / model
    bundle = trtfit.convert(path, tmp_path / "bundle", target=target)
    assert_fit_for(bundle, target)
    assert_reproduces(bundle, path.parent / "reference.json", shared)


def renamed(model):
    nodes = list(model.graph.all_nodes())
    graphs = [model.graph, *model.graph.subgraphs()]
    values = [value for graph in graphs for value in (*graph.inputs, *list(graph.initializers.values()))]
    for number, thing in enumerate([*nodes, *values, *(value for node in nodes for value in node.outputs)]):
        thing.name = f"x{number}"
    model.graph.outputs.reverse()
    return model


def retyped(model):
    model.graph.inputs[0].dtype = ir.DataType.FLOAT
    for graph in model.graph.subgraphs():
        for value in (*graph.inputs, *graph.outputs, *(value for node in graph for value in node.outputs)):
            if value.dtype == ir.DataType.UINT8:
                value.dtype = ir.DataType.FLOAT
    return model


def input_only_retyped(model):
    model.graph.inputs[0].dtype = ir.DataType.FLOAT
    return model


def fixed(*shape):
    def edit(model):
        model.graph.inputs[0].shape = ir.Shape(shape)
        return input_only_retyped(model)

    return edit


def folded(model):
    return fold(model, {model.graph.inputs[0].name: (1, 300, 300, 3)})


EDITS = [
    renamed,
    retyped,
    input_only_retyped,
    fixed(1, 128, 128, 3),
    fixed(1, 300, 300, 3),
    fixed(1, 480, 640, 3),
    folded,
]


def convert_edited(path, edit, folder):
    onnx.save(ir.to_proto(edit(files.load(path))), folder / "edited.onnx")
    return trtfit.convert(folder / "edited.onnx", folder / "bundle", target="jetpack-4.4")


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.slow(keep=1)
def test_an_edited_sample_still_finds_its_shapes(edit, tmp_path):
    bundle = convert_edited(sample.MODEL, edit, tmp_path)
    sample.assert_finds_the_shapes(trtfit.load(bundle, backend="onnxruntime")(sample.PICTURE))


@pytest.mark.parametrize(
    ("model", "edit"), [(REAL[1], renamed), (REAL[1], fixed(2, 480, 640, 3)), (REAL[3], fixed(1, 300, 300, 3))]
)
def test_edited_real_exports_give_the_same_answers(model, edit, shared, tmp_path):
    path = shared / "models" / model
    assert_reproduces(convert_edited(path, edit, tmp_path), path.parent / "reference.json", shared)


def test_resizing_that_the_fixed_size_hides_is_not_called_proved(tmp_path):
    claims = open_bundle(convert_edited(sample.MODEL, fixed(1, 128, 128, 3), tmp_path)).manifest.claims
    assert [claim.status for claim in claims if claim.text.startswith("resizing")] == ["assumed"]


def test_thresholds_come_from_the_graph(tmp_path):
    def stricter(model):
        for node in model.graph.all_nodes():
            if node.op_type == "NonMaxSuppression":
                for index, number in ((3, 0.35), (4, 0.4)):
                    node.inputs[index].const_value = ir.tensor(np.float32(number).reshape(()))
        return model

    selection = open_bundle(convert_edited(sample.MODEL, stricter, tmp_path)).manifest.selection
    assert (selection.iou_threshold, selection.score_threshold) == (0.35, 0.4)
