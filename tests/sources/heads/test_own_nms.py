"""An export that holds its own NMS is cut before it, and keeps its thresholds."""

import pytest
from support import tasks
from support.lifting import assert_read_as_meant, lift

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.core.spec import Selection
from trtfit.sources.lifted import Unknown

EFFICIENT = {"score_threshold": 0.2, "iou_threshold": 0.6, "max_output_boxes": 30, "plugin_version": "1"}
BATCHED = {"shareLocation": 1, "numClasses": 3, "topK": 300, "keepTopK": 30, "scoreThreshold": 0.2, "iouThreshold": 0.6}
MMDEPLOY = {"num_classes": 3, "background_label_id": -1, "topk": 300, "keep_topk": 30, "score_threshold": 0.2}
EVERY_CLASS = Selection(0.2, 0.6, 30, 30)
ENDINGS = {
    "YOLOv7": (tasks.standard_nms(), EVERY_CLASS._replace(best_class_only=True), None),
    "across classes": (tasks.standard_nms(0.001, 0.35, 7, apart=0.0), Selection(0.001, 0.35, 7, 7, True, True), None),
    "centres": (
        tasks.plugin("EfficientNMS_TRT", box_coding=[1], background_class=[-1], **EFFICIENT),
        EVERY_CLASS,
        None,
    ),
    "corners": (tasks.plugin("EfficientNMS_TRT", corners=True, **EFFICIENT), EVERY_CLASS, None),
    "logits": (tasks.plugin("EfficientNMS_TRT", True, True, score_activation=1, **EFFICIENT), EVERY_CLASS, None),
    "a wrong box_coding": (tasks.plugin("EfficientNMS_TRT", box_coding=0, **EFFICIENT), EVERY_CLASS, "box_coding=0"),
    "batched": (
        tasks.plugin("BatchedNMS_TRT", True, isNormalized=0, clipBoxes=0, **BATCHED),
        EVERY_CLASS,
        "adds a pixel",
    ),
    "mmdeploy": (
        tasks.plugin("TRTBatchedNMS", True, iou_threshold=0.6, is_normalized=0, clip_boxes=0, **MMDEPLOY),
        EVERY_CLASS,
        "adds a pixel",
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.slow(keep=3)
def test_its_selection_is_the_files_own(name):
    ending, selection, approximate = ENDINGS[name]
    lifted = lift(export := tasks.with_own_nms(ending))
    assert lifted.detector.selection == selection
    texts = [claim.text for claim in lifted.claims if claim.status == "approximate"]
    assert approximate in texts[0] if approximate else not texts
    assert_read_as_meant(lifted, export)


@pytest.mark.parametrize(("lone", "objectness"), [(True, False), (False, True)])
def test_yolov7_scores_a_lone_class_by_its_objectness(lone, objectness):
    lifted = lift(tasks.with_own_nms(tasks.standard_nms(lone=lone), classes=1))
    assert (lifted.detector.head.description.objectness is not None) == objectness


@pytest.mark.parametrize(
    "ending",
    [
        tasks.standard_nms(apart=5.0),  # so that classes still suppress each other, but only where they overlap much
        tasks.standard_nms(change=lambda build, boxes: build.op("Mul", boxes, boxes)),
        tasks.plugin("EfficientNMS_TRT", box_coding=1, background_class=1, **EFFICIENT),
        tasks.plugin("EfficientNMS_TRT"),
        tasks.plugin("SoftNMS"),
    ],
)
@pytest.mark.slow(keep=1)
def test_one_that_chooses_in_another_way_is_not_taken_over(ending):
    found = lift(tasks.with_own_nms(ending))
    assert isinstance(found, Unknown) and "holds an NMS of its own" in found.reason


def test_it_converts_for_tensorrt_7_and_says_what_the_file_settles(tmp_path, capsys):
    model = tasks.with_own_nms(ENDINGS["centres"][0]).save(tmp_path / "m.onnx")
    main(["check", str(model), "--target", "jetpack-4.4"])
    assert "trtfit convert" in capsys.readouterr().out

    def converted(**options):
        manifest = open_bundle(trtfit.convert(model, tmp_path / "out", target="jetpack-4.4", **options)).manifest
        return manifest.selection, next(claim.status for claim in manifest.claims if "--iou-threshold" in claim.text)

    assert converted() == (EVERY_CLASS, "proved")
    assert converted(iou_threshold=0.3) == (EVERY_CLASS._replace(iou_threshold=0.3), "assumed")
