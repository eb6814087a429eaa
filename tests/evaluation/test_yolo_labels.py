"""`eval` on a data.yaml, and on masks, keypoints and rotated boxes."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import tasks

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.core.masks import to_run_lengths

pytest.importorskip("pycocotools")
BOXES = Path(__file__).parents[1] / "data" / "format-1"
SQUARE = np.zeros((100, 200), bool)
SQUARE[20:80, 40:120] = True
OUTLINE, BOX = "0 0.2 0.2 0.6 0.2 0.6 0.8 0.2 0.8", "0 0.4 0.5 0.4 0.6"
POINTS = [[50, 30, 1], [110, 30, 1], [50, 70, 1], [0, 0, 0]]
# By the key of its score: a model, its label, the key in a detection, and a right and a wrong answer.
CASES = {
    "masks": (tasks.seg, OUTLINE, "mask", to_run_lengths(SQUARE), to_run_lengths(np.roll(SQUARE, 60, axis=1))),
    "keypoints": (tasks.pose, BOX + " 0.25 0.3 2 0.55 0.3 2 0.25 0.7 1 0 0 0", "keypoints", POINTS, POINTS[::-1]),
    "rotated_boxes": (tasks.obb, OUTLINE, "rotated_box", [80, 50, 60, 80, np.pi / 2], [80, 50, 120, 20, 0.8]),
}


@pytest.fixture
def evaluate(tmp_path, capsys):
    """On a data set as Roboflow writes it, with one picture that shows nothing and has no label file."""
    for folder in ("images", "labels"):
        (tmp_path / "my set" / "valid" / folder).mkdir(parents=True)
    for name in ("a b.png", "empty.png"):
        Image.new("RGB", (200, 100)).save(tmp_path / "my set" / "valid" / "images" / name)

    def run(bundle, label, settings, **extra):
        (tmp_path / "my set" / "valid" / "labels" / "a b.txt").write_text(f"\n{label}\r\n", "utf-8-sig")
        (tmp_path / "my set" / "data.yaml").write_text(settings + "kpt_shape: [4, 3]\n" * ("keypoints" in extra))
        found = {
            "box": [40, 20, 120, 80],
            "score": 0.9,
            "class_id": open_bundle(bundle).manifest.classes.ids[0],
            **extra,
        }
        lines = [{"image": "a b.png", "detections": [found]}, {"image": "empty.png", "detections": []}]
        (tmp_path / "run.jsonl").write_text("\n".join(map(json.dumps, lines)))
        words = ["eval", bundle, "--annotations", tmp_path / "my set" / "data.yaml", "--json"]
        capsys.readouterr()
        status, (out, err) = main([*map(str, words), "--detections", str(tmp_path / "run.jsonl")]), capsys.readouterr()
        return json.loads(out)["scores"]["recorded"] if status == 0 else err

    return run


def named_as(bundle):
    return f"names: {{0: {open_bundle(bundle).manifest.classes.names[0]}}}\n"


@pytest.mark.parametrize(
    "where", ["val: ../valid/images", "path: /elsewhere\nval: [valid/images]", "path: valid\nval: images"]
)
def test_yolo_labels_score_boxes(evaluate, where):
    assert evaluate(BOXES, BOX, f"{where}\n{named_as(BOXES)}") == pytest.approx({"map": 100, "map50": 100})


@pytest.mark.parametrize("key", CASES)
@pytest.mark.slow(keep=1)
def test_extras_have_a_score_of_their_own(evaluate, tmp_path, key):
    make, label, field, right, wrong = CASES[key]
    bundle = trtfit.convert(make().save(tmp_path / "m.onnx"), tmp_path / "bundle", target="jetpack-4.4")
    settings = "val: valid/images\n" + named_as(bundle)
    good, bad = (evaluate(bundle, label, settings, **{field: each}) for each in (right, wrong))
    assert (good["map"], good[key]["map"], bad["map"], bad[key]["map"]) == pytest.approx((100, 100, 100, 0))
    assert key not in evaluate(bundle, BOX, settings)


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [
        ("0 80 50 80 60", "val: valid/images", "a b.txt, line 2, is no YOLO label: its numbers are not fractions"),
        ("7 0.4 0.5 0.4 0.6", "val: valid/images", "the class 7 is not among the names"),
        ("0 0.4 0.5 0.4", "val: valid/images", "it has 3 numbers"),
        ("cat 0.4 0.5 0.4 0.6", "val: valid/images", "is no YOLO label"),
        (BOX, "val: gone", "does not exist. Mend its `path`"),
        (BOX, "train: valid/images", "Name another part with --split"),
        (BOX, "val: {a: b}\nkpt_shape: 5", "neither COCO annotations nor a data.yaml"),
    ],
)
def test_a_bad_data_set_gets_one_message(evaluate, label, settings, message):
    assert message in evaluate(BOXES, label, f"{settings}\n{named_as(BOXES)}")
