"""Odd pictures read as they look, with the board's own old Pillow, and with OpenCV alone."""

import struct

import numpy as np
import pytest
from PIL import Image

from trtfit.core import pictures
from trtfit.core.errors import BadInput

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)
RGB = np.dstack([GREY] * 3)
TURNED_LEFT = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)


@pytest.fixture(params=["file", "image", "opencv"])
def read(request, monkeypatch):
    if request.param == "image":
        return lambda path: pictures.from_pillow(Image.open(str(path)))
    if request.param == "opencv":
        pytest.importorskip("cv2")
        monkeypatch.setattr(pictures, "has_pillow", lambda: False)
    return pictures.read_picture


def saved(values, path):
    Image.fromarray(values).save(str(path))
    return path


@pytest.mark.parametrize(
    "values", [GREY.astype(np.uint16) * 257, GREY.astype(np.uint16), GREY / np.float32(255), GREY.astype(np.float32)]
)
def test_deep_pixels_are_scaled_by_their_range(read, values, tmp_path):
    np.testing.assert_array_equal(read(saved(values, tmp_path / "deep.tif")), RGB)


@pytest.mark.parametrize(
    "values",
    [GREY.astype(np.uint16) * 4, *(GREY * np.float32(factor) for factor in (0.02, 100, -1, np.nan))],
)
def test_deep_pixels_in_no_usual_range_are_refused(read, values, tmp_path):
    with pytest.raises(BadInput, match="Scale it to 8 bits"):
        read(saved(values, tmp_path / "deep.tif"))


def test_exif_turns_a_photo_upright(read, tmp_path):
    path = tmp_path / "turned.jpg"
    Image.fromarray(np.rot90(RGB).copy()).save(str(path), exif=TURNED_LEFT, quality=100)
    np.testing.assert_allclose(read(path).astype(int), RGB, atol=3)
    np.testing.assert_allclose(pictures.from_pillow(Image.open(str(path)).convert("L")).astype(int), RGB, atol=3)


def test_a_turned_tiff_is_turned_once(tmp_path):
    path = tmp_path / "turned.tif"
    Image.fromarray(np.rot90(RGB).copy()).save(str(path), tiffinfo={0x0112: 6})
    np.testing.assert_array_equal(pictures.read_picture(path), RGB)
    if hasattr(Image.Image, "getexif"):  # Pillow 5 drops the tags on the way
        np.testing.assert_array_equal(pictures.from_pillow(Image.open(str(path)).convert("RGBA")), RGB)


def test_a_cut_off_picture_is_one_message(read, tmp_path):
    path = saved(np.random.RandomState(0).randint(0, 256, (40, 40, 3)).astype(np.uint8), tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(BadInput, match="cut.png cannot be read"):
        read(path)


def test_a_rarer_format_is_read_where_pillow_can_and_else_named(tmp_path, capsys):
    saved(RGB, tmp_path / "a.tga")
    (tmp_path / "b.cr2").write_bytes(b"?")
    pictures.note_skipped(tmp_path)
    assert pictures.pictures_in(tmp_path) == [tmp_path / "a.tga"] and "b.cr2" in capsys.readouterr().err
