"""Faults in what the original and the result are both read by. Only a reference from outside can show these."""

import pytest
from support import edits, framework, heads
from support.planting import plant

import trtfit

MODELS = {
    "yolov3": (heads.yolov3, framework.YOLOV3),
    "yolov5": (heads.yolov5_by_scale, framework.YOLOV5),
    "folded": (lambda: heads.yolov5(edit=edits.folded(keep_objectness=True)), framework.YOLOV5),
    "yolov8": (heads.yolov8, framework.YOLOV8),
    "yolox": (heads.yolox, framework.YOLOX),
    "ssd": (heads.ssd, framework.SSD),
    "background last": (lambda: heads.ssd(edit=edits.columns(1, 2, 3, 0)), framework.SSD),
    "detr": (heads.detr, framework.DETR),
}
CONVENTIONS, FAMILY = "sources/conventions.py", "sources/heads/family.py"
FAULTS = [
    ("yolov8", FAMILY, "corners, extent = found.grid.corners,", "corners, extent = not found.grid.corners,"),
    ("ssd", FAMILY, "found.size if found.grid.pixels else (1, 1)", "found.size"),
    ("yolov3", FAMILY, "return classes, found.scores.part(scoring.column, scoring.column + 1)", "return classes, None"),
    ("folded", FAMILY, "scoring.objectness is Objectness.APART and scoring", "scoring"),
    ("ssd", FAMILY, "first_id=int(first)", "first_id=0"),
    ("background last", FAMILY, '"first" if column == 0 else "last"', '"first"'),
    ("detr", "sources/heads/families/detr.py", "usually_first=False", "usually_first=True"),
    ("yolox", "sources/heads/families/yolox.py", "in levels))", "in levels), offset=0.5)"),
    ("yolox", CONVENTIONS, "channels=self.channels,", 'channels="rgb",'),
    ("detr", CONVENTIONS, "(0 - mean[2]) / std[2]", "(0 - mean[0]) / std[2]"),
    ("ssd", CONVENTIONS, "scale=(1 / std[0],", "scale=(2 / std[0],"),
    ("yolov5", CONVENTIONS, "fit=self.fit,", 'fit="corner",'),
    ("yolov5", CONVENTIONS, "cap, cap, self.best_class_only,", "cap, cap, False,"),
    ("yolov8", "conversion/detector_bundle.py", "iou_threshold=own.iou_threshold if", "iou_threshold=0.45 if"),
]


@pytest.fixture
def convert(tmp_path):
    def prepare(name):
        make, code = MODELS[name]
        export = make()
        model, given = export.save(tmp_path / "m.onnx"), code.record(export, tmp_path)
        return lambda: trtfit.convert(model, tmp_path / "out", target="trt-8.5", nms="none", **given)

    return prepare


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow(keep=1)
def test_without_a_fault_it_gives_what_opencv_and_pillow_give(convert, name):
    assert (convert(name)() / "manifest.json").exists()


@pytest.mark.parametrize(
    ("name", "file", "old", "new"), FAULTS, ids=[f"{name}: {new[:50]}" for name, _, _, new in FAULTS]
)
@pytest.mark.slow(keep=2)
def test_with_one_it_does_not(convert, monkeypatch, name, file, old, new):
    run = convert(name)
    monkeypatch.setattr("trtfit.conversion.expecting._flags_for", lambda *_: None)  # the search only costs time here
    plant(monkeypatch, file, old, new)
    with pytest.raises(trtfit.Refused, match="the detections are not those in"):
        run()
