"""Faults planted in what was read, or in what is emitted, are caught; and then no bundle is written."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import sample

import trtfit
from trtfit import sources
from trtfit.cli import main
from trtfit.core.spec import Selection
from trtfit.core.steps.gathering import choose
from trtfit.core.steps.selecting import Candidates
from trtfit.detector import one_stage
from trtfit.lower.nms import batched, efficient, plain
from trtfit.verify import pictures
from trtfit.verify.detections import Choice, Mismatch, Result, above, match_choice


def in_head(part, **changes):
    def fault(detector):
        head = detector.head.description
        own = getattr(head, part)
        head = replace(head, **{part: replace(own, **{name: change(own) for name, change in changes.items()})})
        return replace(detector, steps=one_stage(detector.trunk, head, detector.input, detector.selection))

    return fault


def in_input(**changes):
    return lambda d: replace(d, input=d.input._replace(**changes))


def in_selection(**changes):
    return lambda d: d.selecting(d.selection._replace(**changes))


def shifted(priors):
    return tuple((x + 0.01, *rest) for x, *rest in priors.table)


BEFORE_NMS = {
    "shifted anchors": (in_head("priors", table=shifted), "Decode step: the boxes part"),
    "wrong box scale": (in_head("boxes", variances=lambda _: (0.1, 0.1, 0.25, 0.25)), "Decode step: the boxes part"),
    "class off by one": (in_head("scores", background=lambda _: "last"), "Decode step: the scores part"),
    "swapped channels": (in_input(channels="bgr"), "at the Network step"),
    "no offset": (in_input(offset=(0, 0, 0)), "at the Network step"),
    "another sampling grid": (in_input(sampling="half_pixel"), "at the Network step"),
}
AFTER_NMS = {
    "wrong IoU": in_selection(iou_threshold=0.6),
    "class-agnostic": in_selection(class_agnostic=True),
    "wrong cap": in_selection(max_per_class=50),
}


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    def convert(*flags, fault=lambda detector: detector):
        def read(*arguments, honest=sources.read):
            lifted = honest(*arguments)
            return replace(lifted, detector=fault(lifted.detector))

        monkeypatch.setattr(sources, "read", read)
        assert main(["convert", str(sample.MODEL), "-o", str(tmp_path / "bundle"), "--target", "trt-8.5", *flags]) == 1
        assert not list(tmp_path.iterdir())
        return capsys.readouterr().err

    return convert


@pytest.mark.parametrize("name", BEFORE_NMS)
@pytest.mark.slow(keep=1)
def test_a_fault_before_nms_is_caught(name, refusal):
    fault, words = BEFORE_NMS[name]
    assert words in refusal(fault=fault)


@pytest.mark.parametrize("name", BEFORE_NMS)
@pytest.mark.slow(keep=1)
def test_it_is_caught_on_a_picture_with_nothing_to_detect(name, refusal, monkeypatch):
    noise = Image.fromarray(np.random.default_rng(0).integers(60, 190, (40, 60, 3), np.uint8))
    monkeypatch.setattr(pictures, "built_in_picture", lambda: np.asarray(noise.resize((300, 200))))
    assert "part before NMS" in refusal("--score-threshold", "0.99", fault=BEFORE_NMS[name][0])


@pytest.mark.parametrize("name", AFTER_NMS)
@pytest.mark.slow(keep=1)
def test_a_misread_choice_of_detections_is_caught(name, refusal):
    assert "detection" in refusal("--nms", "none", fault=AFTER_NMS[name])


@pytest.mark.parametrize("form", [efficient, batched, plain])
@pytest.mark.slow(keep=1)
def test_a_wrong_nms_stage_is_caught(form, refusal, monkeypatch):
    def emit(build, boxes, scores, task, honest=form.emit):
        return honest(build, boxes, scores, replace(task, selection=task.selection._replace(iou_threshold=0.6)))

    monkeypatch.setattr(form, "emit", emit)
    assert "NMS stage" in refusal("--nms", form.__name__.rpartition(".")[2])


def test_a_network_that_rounding_upsets_is_refused_as_such(tmp_path):
    sample.save_with_detour(tmp_path / "diverged.onnx", ("Mul", 2.0**20), ("Sin",))
    with pytest.raises(trtfit.Refused, match="a millionth moves a score"):
        trtfit.convert(tmp_path / "diverged.onnx", tmp_path / "bundle", target="trt-8.5")


def test_a_last_bit_that_changes_a_boxs_class_is_no_fault_but_a_lost_box_is():
    selection = Selection(0.25, 0.5, best_class_only=True)
    boxes = np.float32([[0.1, 0.1, 0.5, 0.5], [0.12, 0.1, 0.52, 0.5], [0.6, 0.6, 0.9, 0.9]])
    scores = np.float32([[0, 1], [1, 0.9999999], [0.8, 0]])
    rounded = Candidates(boxes, np.float32([[0, 1], [0.9999999, 1], [0.8, 0]]))
    found = choose(*rounded, selection)
    assert (len(choose(boxes, scores, selection).scores), len(found.scores)) == (3, 2)
    match_choice("picture", rounded, Result(found), Choice(selection))
    with pytest.raises(Mismatch, match="missing"):
        match_choice("picture", rounded, Result(above(found, 0.9)), Choice(selection))
