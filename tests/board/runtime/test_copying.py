"""The threads that copy a frame, compiled for real."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from trtfit.board.runtime import copying

FRAME = np.random.RandomState(0).randint(0, 256, (501, 800, 3)).astype(np.uint8)
ROWS = np.flatnonzero(np.arange(501) % 5 != 3)


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(copying, "_thread_count", lambda: 3)
    copying.helpers.cache_clear()
    yield
    copying.helpers.cache_clear()


@pytest.fixture
def compiled():
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    assert copying.helpers()


def copies_rightly(source, rows=None):
    expected = source if rows is None else source[rows]
    room = np.zeros((len(expected) + 2,) + source.shape[1:], np.uint8)
    copying.copy_rows(source, rows, room[1:-1])
    return np.array_equal(room[1:-1], expected) and not room[0].any() and not room[-1].any()


def test_every_layout_is_copied(compiled):
    views = [FRAME, FRAME[::-1], FRAME[3:, 7:-5], FRAME[:, ::-1], FRAME[..., ::-1], FRAME.transpose(1, 0, 2)]
    views += [FRAME[:2], FRAME.reshape(1, -1, 3), np.broadcast_to(FRAME[..., :1], FRAME.shape)]
    assert [copies_rightly(view) for view in views] == [True] * len(views)
    assert copies_rightly(FRAME, ROWS)


def test_callers_on_several_threads_get_their_own_frames(compiled):
    def work(number):
        frame = FRAME + np.uint8(number)
        return all(copies_rightly(frame, ROWS[turn:]) for turn in range(40))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [True] * 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_does_not_wait_for_the_helpers_that_it_lacks(compiled):
    assert copies_rightly(FRAME)
    child = os.fork()
    if not child:
        os._exit(0 if copies_rightly(FRAME) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_one_thread_copies(monkeypatch, capfd, compiler):
    monkeypatch.setattr(copying, "_COMPILE", (compiler,))
    assert copying.helpers() is None and copies_rightly(FRAME) and copies_rightly(FRAME, ROWS)
    assert capfd.readouterr() == ("", "")
