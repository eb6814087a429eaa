"""Real exports with extras, with their own NMS, and with no head in the file, against their frameworks' answers."""

import json

import pytest
from support.families import FAMILIES
from support.references import assert_matches

import trtfit

TRANSFORMERS = ("dfine", "rfdetr")


@pytest.mark.parametrize("name", ["seg", "pose", "obb", "ownnms", "yunet", "scrfd", "slim", "nanodet", *TRANSFORMERS])
def test_it_needs_no_flag_but_the_references_overlap(shared, tmp_path, name):
    model = shared / "models" / FAMILIES[name]
    overlap = json.loads((model.parent / "reference.json").read_text())["iou_threshold"]
    target = "jetpack-5.1" if name in TRANSFORMERS else "jetpack-4.4"
    assert_matches(trtfit.convert(model, tmp_path / "out", target=target, iou_threshold=overlap), model.parent)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_an_older_target_is_told_the_first_jetpack_that_has_grid_sample(shared, tmp_path, name):
    with pytest.raises(trtfit.Refused, match=r"GridSample(.|\n)*JetPack 5.1"):
        trtfit.convert(shared / "models" / FAMILIES[name], tmp_path / "out", target="jetpack-4.6.1")
