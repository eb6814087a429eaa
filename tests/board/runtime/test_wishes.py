"""A threshold and classes for each call, and results as arrays, on the CPU's path and the emulated GPU's."""

import functools

import numpy as np
import pytest
from support import toy_detector as toy
from support import toy_extras
from support.emulated_gpu import emulate
from support.toy_proof import PICTURE

from trtfit.board.device import cuda
from trtfit.board.runtime.gpu_pipeline import GpuPipeline
from trtfit.board.runtime.loaded import LoadedDetector
from trtfit.board.runtime.pipeline import HostPipeline
from trtfit.board.runtime.session import Session
from trtfit.core.bundle.manifest import Batch
from trtfit.core.errors import BadInput
from trtfit.core.spec import MASKS


@pytest.fixture(params=["cpu", "gpu"])
def load(request, monkeypatch, tmp_path):
    def load(threshold=0.5, form="batched", manifest=toy.MANIFEST, variant=None, network=toy.network):
        selection, variant = (
            toy.SELECTION._replace(score_threshold=threshold),
            variant or toy.variant(form, Batch(1, 2, 4)),
        )
        pipeline = HostPipeline(network, manifest, variant, selection)
        if request.param == "gpu":
            module, engine = emulate(monkeypatch, tmp_path), toy.Engine(variant, network)
            with cuda.Current():
                pipeline = GpuPipeline(Session(engine), lambda: engine, module, manifest, variant, selection)
        return LoadedDetector(pipeline, request.param, "fp32", manifest, selection)

    return load


@pytest.mark.parametrize("form", ["none", "batched"])
def test_a_calls_threshold_gives_what_loading_with_it_does_and_lasts_no_longer(load, form):
    detector, expected = load(form=form), {each: load(each, form)(PICTURE) for each in (0.1, 0.3, 0.5, 0.91)}
    assert len({len(found) for found in expected.values()}) >= 3
    for threshold in (0.1, None, 0.91, 0.3, 0.1, None):
        wanted = expected[threshold or 0.5]
        assert detector(PICTURE, threshold=threshold) == wanted
        assert detector.batch([PICTURE] * 3, threshold=threshold) == [wanted] * 3
        assert list(detector.stream([PICTURE] * 5, threshold=threshold)) == [wanted] * 5
        assert detector.arrays(PICTURE, threshold=threshold).scores.tolist() == [one.score for one in wanted]


def test_a_call_between_a_streams_frames_changes_nothing_for_it(load):
    detector = load()
    low, usual = detector(PICTURE, threshold=0.1), detector(PICTURE)
    for found in detector.stream([PICTURE] * 6, threshold=0.1):
        assert found == low and detector(PICTURE) == usual


@pytest.mark.parametrize("classes", ["green", ["GREEN "], 2, [np.int64(2)], ("2",), {"green", 2}])
def test_classes_go_by_label_or_id(load, classes):
    detector = load()
    expected = [one for one in detector(PICTURE) if one.label == "green"]
    assert 0 < len(expected) < len(detector(PICTURE)) and detector(PICTURE, classes=classes) == expected
    assert detector.arrays(PICTURE, classes=classes).class_ids.tolist() == [2] * len(expected)


def test_bad_wishes_name_the_way_out(load):
    detector = load()
    with pytest.raises(BadInput, match="no class 'gren'.*'green'"):
        detector(PICTURE, classes=["gren"])
    with pytest.raises(BadInput, match="from 0 to 1"):
        detector.arrays(PICTURE, threshold=50)
    assert detector(PICTURE, classes=[]) == []


def test_arrays_are_the_detections(load):
    detector = load()
    found, arrays, nothing = detector(PICTURE), detector.arrays(PICTURE), detector.arrays(PICTURE * 0)
    np.testing.assert_allclose(arrays.boxes, [one.box for one in found], 1e-6)
    assert list(zip(arrays.class_ids.tolist(), arrays.labels.tolist())) == [one[2:] for one in found]
    assert (arrays.keypoints, arrays.rotated_boxes, arrays.masks, found[0].mask) == (None,) * 4
    assert len(arrays[arrays.scores > 0.91]) == sum(one.score > 0.91 for one in found)
    assert (len(nothing), nothing.boxes.shape) == (0, (0, 4))


def test_a_detection_whose_mask_is_empty_is_dropped(load):
    network, variant = functools.partial(toy_extras.network, MASKS), toy_extras.variant(MASKS, Batch())

    def emptied(inputs):
        outputs = network(inputs)
        return dict(outputs, extras=outputs["extras"] * (outputs["scores"][..., :1] < 0.5))

    whole, fewer = (load(0.5, "none", toy_extras.manifest(MASKS), variant, each) for each in (network, emptied))
    assert set(fewer(PICTURE)) < set(whole(PICTURE)) and {one.label for one in fewer(PICTURE)} == {"green"}
    np.testing.assert_array_equal(fewer.arrays(PICTURE).masks, [one.mask for one in fewer(PICTURE)])
    assert fewer.arrays(PICTURE * 0).masks.shape == (0,) + PICTURE.shape[:2]
