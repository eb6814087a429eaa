"""The GPU pipeline on the emulated GPU, held to the NumPy pipeline. tests/gpu does the same with real TensorRT."""

import contextlib
import gc
import threading

import numpy as np
import pytest
from support import toy_detector as toy
from support.emulated_gpu import emulate

from trtfit.board.device import cuda
from trtfit.board.runtime import copying
from trtfit.board.runtime.gpu_pipeline import GpuPipeline
from trtfit.board.runtime.loaded import LoadedDetector
from trtfit.board.runtime.pipeline import HostPipeline
from trtfit.board.runtime.session import Session
from trtfit.core.bundle.manifest import Batch
from trtfit.core.errors import BadInput, Refused

SINGLE = Batch()
BATCHES = [SINGLE, Batch(3, 3, 3), Batch(1, 2, 4)]
ONE_FRAME = ["LaunchKernel", "GraphLaunch", "StreamSynchronize"]


@pytest.fixture
def load(monkeypatch, tmp_path):
    module = emulate(monkeypatch, tmp_path)

    def load(form="none", batch=SINGLE, selection=toy.SELECTION, recordable=True):
        variant = toy.variant(form, batch)
        engine = toy.Engine(variant, recordable=recordable)
        with cuda.Current():
            session = Session(engine)
        pipeline = GpuPipeline(session, lambda: engine, module, toy.MANIFEST, variant, selection)
        return LoadedDetector(pipeline, "tensorrt", "fp32")

    return load


def pictures(count, size=None):
    random = np.random.RandomState(count)
    sizes = [size or tuple(random.randint(4, 30, 2)) for _ in range(count)]
    return [random.randint(0, 256, shape + (3,)).astype(np.uint8) for shape in sizes]


def assert_right(found, frames, form="none", selection=toy.SELECTION):
    pipeline = HostPipeline(toy.network, toy.MANIFEST, toy.variant(form, SINGLE), selection)
    expected = LoadedDetector(pipeline, "numpy", "fp32").batch(frames)
    assert len(found) == len(expected) and any(expected)
    for ours, theirs in zip(found, expected):
        assert [one[1:] for one in ours] == [one[1:] for one in theirs]
        np.testing.assert_allclose([one.box for one in ours], [one.box for one in theirs], atol=1e-4)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("form", ["none", "batched"])
def test_calls_batches_and_streams_of_changing_sizes(load, form, batch):
    detector, frames = load(form, batch), pictures(7)
    assert_right([detector(frame) for frame in frames], frames, form)
    assert_right(detector.batch(frames), frames, form)
    assert_right(list(detector.stream(iter(frames))), frames, form)


@pytest.mark.parametrize("threshold", [0.1, 0.7])
def test_any_threshold_works_on_a_graph_with_its_own_nms(load, threshold):
    selection, frames = toy.SELECTION._replace(score_threshold=threshold), pictures(3)
    found = load("batched", selection=selection).batch(frames)
    assert_right(found, frames, "batched", selection)
    assert threshold < min(one.score for some in found for one in some) < threshold + 0.39


@pytest.mark.parametrize("batch", BATCHES)
def test_frames_of_an_earlier_larger_batch_are_not_sent_again(load, batch):
    detector, frames = load(batch=batch), pictures(batch.max, size=(2, 2))
    detector.batch(frames)
    detector(frames[0])
    del cuda.driver().calls[:]
    detector(frames[0])
    assert cuda.driver().calls.count("MemcpyAsync") == 1


def test_a_frame_costs_two_launches_and_one_wait(load):
    detector = load()
    for frame in (detector.frame_buffer(9, 7), pictures(1)[0]):
        detector(frame)
        del cuda.driver().calls[:]
        detector(frame)
        assert [call for call in cuda.driver().calls if "Ctx" not in call] == ONE_FRAME


@pytest.mark.parametrize("integrated", [True, False])
def test_a_frame_whose_rows_are_read_twice_costs_a_copy_too_where_there_is_a_bus(load, monkeypatch, integrated):
    monkeypatch.setattr(cuda, "integrated", lambda: integrated)
    expected = ["MemcpyAsync"] * (not integrated) + ONE_FRAME
    detector = load()
    for frame in (detector.frame_buffer(2, 2), np.zeros((2, 2, 3), np.uint8)):
        detector(frame)
        del cuda.driver().calls[:]
        detector(frame)
        assert [call for call in cuda.driver().calls if "Ctx" not in call] == expected


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("own_buffer", [True, False])
def test_a_stream_may_refill_one_buffer(load, own_buffer, batch):
    detector, frames = load(batch=batch), pictures(5, (7, 9))
    buffer = detector.frame_buffer(9, 7) if own_buffer else np.empty_like(frames[0])

    def camera():
        for frame in frames:
            buffer[:] = frame[..., ::-1]
            yield buffer[..., ::-1]

    assert_right(list(detector.stream(camera())), frames)


def test_a_camera_may_fill_a_bgrx_buffer(load):
    detector, frames = load(), pictures(1, (7, 9))
    buffer = detector.frame_buffer(9, 7, 4)
    buffer[..., :3], buffer[..., 3] = frames[0][..., ::-1], 255
    assert_right([detector(buffer[..., 2::-1])], frames)
    with pytest.raises(BadInput, match="1, 3 or 4 channels"):
        detector.frame_buffer(9, 7, 2)


def test_calls_and_other_streams_may_cut_into_a_stream(load):
    detector, frames = load(), pictures(5)
    found = [(a, b, detector(frames[0])) for a, b in zip(detector.stream(frames), detector.stream(frames[::-1]))]
    for answers, sources in zip(zip(*found), (frames, frames[::-1], frames[:1] * 5)):
        assert_right(answers, sources)


def test_a_bad_picture_ends_a_stream_after_the_answers_before_it(load):
    detector, frames, found = load(), pictures(3), []
    with pytest.raises(BadInput, match="float32"):
        found.extend(detector.stream(frames + [np.zeros((4, 4, 3), np.float32)]))
    assert_right(found, frames)
    assert_right(detector.batch(frames), frames)


def test_a_gpu_frame_is_read_after_its_writer_is_done(load):
    detector, frame = load(), pictures(1)[0]
    with cuda.Current():
        memory, writer = cuda.DeviceMemory(frame.size), cuda.Stream()
        writer.upload(memory.address, frame)

    class OnGpu:
        __cuda_array_interface__ = dict(frame.__array_interface__, data=(memory.address, False), stream=writer.address)

    assert_right([detector(OnGpu())], [OnGpu()])  # the NumPy pipeline copies it back
    assert detector(OnGpu()) == detector(frame)


def test_threads_may_share_a_detector(load):
    detector, frames, found = load(), pictures(4), {}
    threads = [threading.Thread(target=lambda n=n: found.update({n: detector(frames[n])})) for n in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert_right([found[n] for n in range(4)], frames)


def test_an_engine_that_cannot_be_recorded_still_runs(load, capsys):
    frames = pictures(2)
    assert_right(load(recordable=False).batch(frames), frames)
    assert capsys.readouterr().err.count("cannot be recorded") == 1


@pytest.mark.parametrize("raised", [None, Refused, RuntimeError, KeyboardInterrupt])
def test_a_spoilt_recording_leaves_the_stream_usable(load, raised):
    def spoil():
        with pytest.raises(cuda.CudaError):
            stream.wait()
        if raised:
            raise raised("it cannot be recorded")

    with cuda.Current():
        stream, (frame,) = cuda.Stream(), pictures(1)
        with pytest.raises(raised) if raised is KeyboardInterrupt else contextlib.ExitStack():
            assert stream.capture(spoil) is None
        memory = cuda.DeviceMemory(frame.size)
        stream.upload(memory.address, frame)
        np.testing.assert_array_equal(stream.download(memory.address, frame.shape, np.uint8), frame)


def test_after_a_failed_recording_a_stale_error_is_cleared_and_none_is_tried_again(load, monkeypatch):
    enqueue, stale, attempts = Session.enqueue, [], []

    def waiting_inside(session):
        """Like a layer that reads a size back, in a library that keeps its last error for the next to ask."""
        if stale:
            raise stale.pop()
        try:
            session.stream.wait()
        except cuda.CudaError as error:
            stale.append(error), attempts.append(error.code)
            raise
        enqueue(session)

    monkeypatch.setattr(Session, "enqueue", waiting_inside)
    detector, frames = load(batch=Batch(1, 2, 4)), pictures(7)
    assert_right(detector.batch(frames), frames)
    assert_right(list(detector.stream(frames)), frames)
    assert attempts == [900]


def test_closing_frees_everything_but_the_frame_buffers_in_use(load):
    load().close()
    gc.collect()
    before = cuda.driver().live_objects
    with load() as detector:
        buffer = detector.frame_buffer(4, 4)
        list(detector.stream([buffer] + pictures(2)))
    assert cuda.driver().live_objects == before + 1
    with pytest.raises(BadInput, match="closed"):
        detector(buffer)


@pytest.mark.parametrize("pins", [True, False])
def test_a_decoders_memory_is_read_in_place_where_it_can_be_pinned(load, monkeypatch, pins):
    detector, frames, memory = load(), pictures(5, (9, 12)), np.zeros((9, 12, 3), np.uint8)
    if pins:
        monkeypatch.setattr(copying, "copy_rows", None)
    else:
        monkeypatch.setattr(type(cuda.driver()), "MemHostRegister", lambda *_: 801)
    before, view = cuda.driver().live_objects, detector._pinned(memory)
    assert cuda.driver().live_objects == before + pins
    found = []
    for frame in frames:
        memory[:] = frame[..., ::-1]
        found.append(detector(view[..., ::-1]))
    assert_right(found, frames)
    detector.close()
    del view
    gc.collect()
    assert memory.ctypes.data not in cuda.driver()._objects
