"""The runtime's resizing against the libraries that frameworks use, and --mean and --std as users type them."""

import itertools

import numpy as np
import pytest
from support import framework, heads
from support.darknet import texture
from support.lifting import lift

from trtfit import BadInput
from trtfit.core.spec import FITS, Classes, InputSpec
from trtfit.core.steps.preprocess import normalise, place, prepare, to_picture
from trtfit.sources.conventions import IMAGENET_MEAN, IMAGENET_STD, Conventions
from trtfit.sources.hints import Hints
from trtfit.verify.resizing import verify_resizing

SIZES = [(311, 150), (131, 209), (40, 33), (96, 64), (1280, 720)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("fit", "antialias", "truncate"), list(itertools.product(FITS, (False, True), (False, True))))
def test_resizing_is_opencvs_or_pillows(fit, antialias, truncate, size):
    spec = InputSpec(
        heads.WIDTH, heads.HEIGHT, fit=fit, fill=(114,) * 3, whole_pixels=True, antialias=antialias, truncate=truncate
    )
    picture = texture(*size)
    canvas, _, _ = framework.Framework(fit=fit, pillow=antialias, whole=int if truncate else round).prepare(picture)
    assert np.abs(prepare(spec, picture).transpose(1, 2, 0) - canvas).max() <= 1


@pytest.mark.parametrize("sampling", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("size", [(300, 300), (64, 48), (1031, 587)])
@pytest.mark.slow(keep=3)
def test_every_interpolation_is_onnx_runtimes(interpolation, sampling, size):
    verify_resizing(InputSpec(*size, interpolation=interpolation, sampling=sampling), Classes((1, 2), ("a", "b")))


@pytest.mark.parametrize(
    ("make", "hints", "expected"),
    [
        (heads.yolov8, {}, (False, False)),
        (heads.yolov8, {"antialias": True}, (True, False)),
        (heads.yolov3, {}, (True, True)),
        (heads.yolox, {}, (False, True)),
        (heads.yolox, {"fit": "letterbox"}, (False, False)),
        (heads.detr, {}, (True, False)),
        (heads.detr, {"antialias": False}, (False, False)),
    ],
)
def test_each_family_resizes_as_its_own_code_does(make, hints, expected):
    spec = lift(make(), **hints).detector.input
    assert (spec.antialias, spec.truncate) == expected


def test_yolox_rounds_its_size_down_and_divides_its_boxes_by_the_ratio():
    spec = InputSpec(416, 416, fit="corner", truncate=True)
    assert place(spec, 640, 427)[2:] == (416, 277) and place(spec._replace(truncate=False), 640, 427)[2:] == (416, 278)
    np.testing.assert_allclose(to_picture(spec, np.array([[0, 0, 0.5, 0.5]]), 640, 427), [[0, 0, 320, 320]])


def test_pytorchs_mean_and_std_are_scaled_to_pixels_and_that_is_said(capsys):
    hints = Hints(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)).in_pixels()
    assert (hints.mean, hints.std) == (
        IMAGENET_MEAN,
        IMAGENET_STD,
    ) and "123.675,116.28,103.53" in capsys.readouterr().err
    assert Hints(mean=(0.5,) * 3, std=(0.5,) * 3).in_pixels() == Hints(mean=(127.5,) * 3, std=(127.5,) * 3)
    for pixels in (
        Hints(mean=(0,) * 3, std=(1,) * 3),
        Hints(mean=IMAGENET_MEAN, std=IMAGENET_STD),
        Hints(std=(255,) * 3),
    ):
        assert pixels.in_pixels() == pixels


@pytest.mark.parametrize(("mean", "std"), [(0.5, None), (None, 0.5), (127.5, 0.0078), (0, 0.0039), (0.5, 58)])
def test_other_fractions_are_a_question(mean, std):
    with pytest.raises(BadInput, match="under 1"):
        Hints(mean=mean if mean is None else (mean,) * 3, std=std and (std,) * 3).in_pixels()


def test_each_channel_gets_its_own_mean_and_std():
    pixels = np.arange(12, dtype=np.float32).reshape(2, 2, 3) * 20
    spec = Conventions(channels="bgr", mean=(104, 117, 123), std=(2, 3, 5)).input(2, 2)
    expected = (pixels[..., ::-1] - [104, 117, 123]) / [2, 3, 5]
    np.testing.assert_allclose(normalise(spec, pixels.transpose(2, 0, 1)).transpose(1, 2, 0), expected, atol=1e-4)
