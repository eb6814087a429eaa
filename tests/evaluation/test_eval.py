"""`eval` scores a class against the category of its name, and says what it leaves out."""

import json
from pathlib import Path

import pytest

from trtfit import BadInput
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.core.spec import Classes
from trtfit.evaluation.categories import match

BUNDLE = Path(__file__).parents[1] / "data" / "format-1"


@pytest.mark.parametrize(
    ("names", "categories", "expected"),
    [
        (["cat", "dog", "ox"], {1: "Dog", 2: "bull", 3: "cat"}, ({0: 3, 1: 1}, "name")),
        (["hot_dog", "tvmonitor", "ox"], {1: "ox", 2: "TV", 3: "hot dog"}, ({0: 3, 1: 2, 2: 1}, "name")),
        (["a b", "ab", "ox"], {1: "ab", 2: "a b"}, ({0: 2, 1: 1}, "name")),
        (["cat", "dog", "ox"], {1: "cat", 2: "dog", 0: "cat"}, ({0: 1, 1: 2}, "name")),
        (["class_0", "class_1", "class_2"], {5: "a", 7: "b", 6: "c"}, ({0: 5, 1: 6, 2: 7}, "order")),
        (["class_0", "class_1", "class_2"], {2: "a"}, ({2: 2}, "id")),
    ],
)
def test_classes_meet_categories(names, categories, expected):
    assert match(Classes((0, 1, 2), tuple(names)), categories, set(categories) - {0}) == expected


def test_nothing_in_common_is_refused():
    with pytest.raises(BadInput, match="--labels"):
        match(Classes((0, 1), ("cat", "dog")), {7: "ox"}, {7})


def test_a_renamed_category_is_reported_and_the_rest_score_as_before(tmp_path, capsys):
    pytest.importorskip("pycocotools")
    classes = list(zip(*open_bundle(BUNDLE).manifest.classes, strict=True))
    categories = [{"id": 100 - number, "name": name} for number, name in classes]
    categories[0]["name"] = "Renamed"
    objects = [{"image_id": 1, "category_id": 100 - number, "bbox": [50 * number, 0, 40, 40]} for number, _ in classes]
    found = [{"box": [50 * n, 0, 50 * n + 40, 40], "score": 0.9, "class_id": n, "label": name} for n, name in classes]
    truth = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": objects, "categories": categories}
    (tmp_path / "a.png").touch()
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "run.jsonl").write_text(json.dumps({"image": "a.png", "detections": found}))
    words = ["--annotations", tmp_path / "truth.json", "--images", tmp_path, "--detections", tmp_path / "run.jsonl"]
    assert main(["eval", str(BUNDLE), "--json", *map(str, words)]) == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert result["scores"]["recorded"]["map"] == pytest.approx(100) and result["left_out"] == ["Renamed"]
    assert "'Renamed'" in err and repr(classes[0][1]) in err
