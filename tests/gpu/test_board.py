"""What a Jetson relies on, as far as any GPU can show it: camera formats, failed recordings, and `doctor`."""

import numpy as np
import pytest
from support.sample import PICTURE

from trtfit.board import proving
from trtfit.board.api import load
from trtfit.board.building import ensure_engine
from trtfit.board.device import cuda
from trtfit.board.doctor import trials
from trtfit.board.runtime.session import Session
from trtfit.core.bundle import open_bundle
from trtfit.core.pictures import read_picture

sample = pytest.mark.engine("sample-none", "fp32")


@pytest.fixture(scope="module")
def picture():
    return read_picture(PICTURE)


@sample
@pytest.mark.parametrize("scale", [1, 3])
def test_rgba_bgrx_and_grey_frames_give_what_rgb_gives(built, picture, scale):
    detector, rgb = load(built, precision="fp32"), picture.repeat(scale, axis=0).repeat(scale, axis=1)
    fourth = np.random.RandomState(0).randint(0, 256, rgb.shape[:2] + (1,)).astype(np.uint8)
    rgba, bgrx = (np.ascontiguousarray(np.concatenate([three, fourth], axis=2)) for three in (rgb, rgb[..., ::-1]))
    frames, expected = [rgba, bgrx[..., 2::-1]], detector(rgb)
    assert expected and [detector(frame) for frame in frames] == list(detector.stream(frames)) == [expected] * 2
    grey, everything = rgb[..., 1].copy(), load(built, precision="fp32", threshold=0.0)
    assert everything(grey) == everything(np.ascontiguousarray(np.dstack([grey] * 3))) != []


@pytest.fixture
def spoil_recordings(monkeypatch):
    """Waits on the stream before each run, which a recording forbids. TensorRT then meets a capture that is void."""
    enqueue, codes = Session.enqueue, []

    def waiting_first(session):
        code = cuda.driver().cuStreamSynchronize(session.stream.handle)
        codes.extend([code] if code else [])
        enqueue(session)

    def spoil():
        monkeypatch.setattr(Session, "enqueue", waiting_first)
        return codes

    return spoil


@sample
def test_a_failed_recording_leaves_cuda_and_the_engine_usable(built, picture, spoil_recordings, monkeypatch, capsys):
    expected = load(built, precision="fp32")(picture)
    codes = spoil_recordings()
    detector = load(built, precision="fp32")
    assert len(codes) == 1 and "cannot be recorded" in capsys.readouterr().err
    assert [detector(picture)] * 3 == list(detector.stream([picture] * 3)) == [expected] * 3
    assert len(codes) == 1
    monkeypatch.undo()
    assert load(built, precision="fp32")(picture) == expected and "cannot be recorded" not in capsys.readouterr().err


@sample
@pytest.mark.parametrize("dla", [False, True], ids=["its recording fails", "as for the DLA"])
def test_an_engine_that_cannot_be_recorded_is_proved_on_single_launches(built, spoil_recordings, dla):
    bundle = open_bundle(built)
    engine = ensure_engine(bundle, "fp32")
    codes = spoil_recordings()
    verdict = proving.engine(bundle, engine.variant, engine.path.read_bytes(), "fp32", dla=dla)
    assert (verdict.wrong, verdict.path, len(codes)) == (None, "launches", 0 if dla else 1), verdict


def test_the_gpus_size_is_read(gpu_work):
    assert 1 <= cuda.gpu(measure_free=False).multiprocessors <= 1024


def test_doctor_compiles_and_loads_the_kernels(gpu_work):
    assert list(trials.run("nvrtc")) == ["version"]
