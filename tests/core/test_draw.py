import numpy as np
import pytest

from trtfit.core import draw
from trtfit.core.pictures import read_picture
from trtfit.core.spec import Detection


@pytest.fixture(params=["PIL", "cv2"], autouse=True)
def library(request, monkeypatch):
    pytest.importorskip(request.param)
    monkeypatch.setattr(draw, "_has_pillow", lambda: request.param == "PIL")
    draw._lettering.cache_clear()


def test_a_box_gets_an_outline_and_a_caption_on_a_copy():
    picture = np.zeros((120, 160, 3), np.uint8)
    drawn = draw.draw(picture, [Detection((40, 50, 100, 110), 0.9, 1, "dog")])
    assert drawn[80, 40].any() and drawn[80, 99].any() and drawn[109, 70].any()
    assert not (picture.any() or drawn[60:100, 50:90].any() or drawn[:, :40].any())
    assert len(np.unique(drawn[36:50, 40:80, 0])) > 1


@pytest.mark.parametrize("label", ["", "犬\n<b>", "x" * 10000])
@pytest.mark.parametrize("size", [1, 30])
def test_any_label_fits_any_picture(label, size):
    assert draw.draw(np.zeros((size, size, 3), np.uint8), [Detection((0, 0, size, size), 1, 0, label)]).any()


def test_a_saved_picture_keeps_its_colours(tmp_path):
    picture = np.random.RandomState(0).randint(0, 256, (5, 7, 3)).astype(np.uint8)
    draw.save(picture, tmp_path / "a.png")
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), picture)
