"""The CUDA kernels against their NumPy references: on the GPU where there is one, else compiled for the CPU."""

import ctypes
import itertools
import locale

import numpy as np
import pytest
from support.emulated_gpu import Driver, use_gpu

from trtfit.board.device import cuda, nvrtc
from trtfit.board.doctor import trials
from trtfit.board.runtime import copying, frames, kernel_source, kernels
from trtfit.board.runtime.frame_layout import layout_of
from trtfit.board.runtime.gpu_nms import Results, Selector
from trtfit.board.runtime.gpu_resize import Resizer
from trtfit.core.errors import BadInput, Refused
from trtfit.core.spec import Classes, InputSpec, Selection
from trtfit.core.steps.gathering import gather, to_detections
from trtfit.core.steps.preprocess import prepare
from trtfit.core.steps.selecting import select

SPEC = InputSpec(20, 12)


@pytest.fixture
def module(monkeypatch, tmp_path):
    module = use_gpu(monkeypatch, tmp_path)
    with cuda.Current():
        yield module


def noise(height, width, channels=3):
    return np.random.RandomState(width).randint(0, 256, (height, width, channels)).astype(np.uint8)


def pinned(array):
    copy = np.asarray(cuda.PinnedMemory(array.size)).reshape(array.shape)
    copy[:] = array
    return copy


def resized(module, spec, pictures):
    stream, shape = cuda.Stream(), (len(pictures), 3, spec.height, spec.width)
    planes = cuda.DeviceMemory(4 * int(np.prod(shape)))
    resizer = Resizer(module, stream, spec, planes.address, len(pictures))
    resizer.take(pictures, len(pictures))
    resizer.enqueue(len(pictures))
    return stream.download(planes.address, shape, np.float32)


@pytest.mark.parametrize("sampling", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
def test_resize_equals_numpy_bit_for_bit(module, interpolation, sampling):
    pictures = [noise(*size) for size in ((97, 131), (12, 20), (5, 3), (1, 1), (200, 2))]
    for fit, whole_pixels in (("stretch", False), ("letterbox", True), ("corner", False)):
        spec = SPEC._replace(interpolation=interpolation, sampling=sampling, fit=fit, whole_pixels=whole_pixels)
        spec = spec._replace(fill=(1.5, 114, 7))
        np.testing.assert_array_equal(resized(module, spec, pictures), [prepare(spec, one) for one in pictures])


@pytest.mark.parametrize("whole_pixels", [False, True])
def test_antialiasing_equals_numpy_bit_for_bit(module, whole_pixels):
    pictures = [noise(*size) for size in ((97, 131), (12, 20), (5, 3), (1, 1), (200, 2), (24, 700))]
    for fit in ("stretch", "letterbox"):
        spec = SPEC._replace(antialias=True, truncate=True, fit=fit, whole_pixels=whole_pixels, fill=(1.5, 114, 7))
        np.testing.assert_array_equal(resized(module, spec, pictures), [prepare(spec, one) for one in pictures])


@pytest.mark.parametrize("spec", [SPEC, SPEC._replace(antialias=True)], ids=["taps", "antialias"])
@pytest.mark.parametrize("integrated", [False, True])
@pytest.mark.parametrize("memory", [np.array, pinned])
def test_resize_reads_every_kind_of_view(module, monkeypatch, memory, integrated, spec):
    monkeypatch.setattr(cuda, "integrated", lambda: integrated)
    frame, bgra = memory(noise(41, 67)), memory(noise(9, 33, 4))
    views = [frame[..., ::-1], frame[3:30, 5:61], frame[::-1, ::-2], frame.transpose(1, 0, 2), bgra[..., 2::-1]]
    views += [frame[2:12], frame[30:, :, ::-1], frame[:9, :, ::-1][::-1]]  # few enough rows to be sent whole
    views += [memory(noise(3, 30, 50)).transpose(1, 2, 0)] + [frame[:, start:] for start in range(1, 17)]
    np.testing.assert_array_equal(resized(module, spec, views), [prepare(spec, view) for view in views])


@pytest.mark.parametrize("spec", [SPEC, SPEC._replace(antialias=True)], ids=["taps", "antialias"])
@pytest.mark.parametrize("count", [kernels.FRAMES_AT_ONCE, 2 * kernels.FRAMES_AT_ONCE + 1])
def test_a_batch_may_hold_more_frames_than_one_launch_takes(module, spec, count):
    pictures = [noise(3 + number, 40 - number) for number in range(count)]
    np.testing.assert_array_equal(resized(module, spec, pictures), [prepare(spec, one) for one in pictures])


def camera_formats(memory, height, width):
    """Each as it is passed, and as RGB."""
    four, grey = memory(noise(height, width, 4)), memory(noise(height, width, 1))
    padded = memory(noise(height, width + 3, 4))[:, :width]  # as GStreamer aligns its rows
    views = [four[..., 2::-1], four[..., 1:], four[..., :0:-1], four[:, ::-1, 2::-1], four[::-1, :, :3]]
    views += [padded[..., 2::-1], memory(noise(height, width))[:, ::-1, ::-1]]
    greys = [(view, view.reshape(height, width, 1).repeat(3, 2)) for view in (grey, grey[..., 0], grey[:, ::-1, 0])]
    return [(view, view) for view in views] + [(four, four[..., :3])] + greys


@pytest.mark.parametrize("spec", [SPEC, SPEC._replace(antialias=True)], ids=["taps", "antialias"])
@pytest.mark.parametrize("integrated", [False, True])
@pytest.mark.parametrize("memory", [np.array, pinned])
def test_resize_reads_rgba_bgrx_and_grey(module, monkeypatch, memory, integrated, spec):
    monkeypatch.setattr(cuda, "integrated", lambda: integrated)
    for size in ((41, 67), (9, 33), (1, 1)):  # only some rows are copied; it is sent whole; no stride means anything
        given, meant = zip(*camera_formats(memory, *size))
        np.testing.assert_array_equal(resized(module, spec, given), [prepare(spec, one) for one in meant])


def test_resize_reads_a_wide_bgrx_frame_on_both_sides_of_its_cache_size(module):
    spec, pictures = InputSpec(300, 3), [noise(7, width, 4)[..., 2::-1] for width in (1920, 3068, 3069, 3840)]
    np.testing.assert_array_equal(resized(module, spec, pictures), [prepare(spec, one) for one in pictures])


def test_no_camera_format_is_copied_byte_by_byte(module, monkeypatch):
    whole_rows, copy_rows = [], copying.copy_rows

    def watched(source, rows, to):
        whole_rows.append(source[0].flags.c_contiguous)
        copy_rows(source, rows, to)

    monkeypatch.setattr(copying, "copy_rows", watched)
    given = [view for view, _ in camera_formats(np.array, 41, 67)]
    resized(module, SPEC, given)
    assert whole_rows == [True] * len(given)


def test_no_byte_outside_the_frames_own_memory_is_copied(module):
    exact = np.ndarray((5, 6, 3), np.uint8, noise(1, 5 * 6 * 4 - 1, 1).tobytes(), 0, (24, 4, 1))
    assert layout_of(exact).pixels.shape == (5, 6, 3)
    assert layout_of(np.frombuffer(bytes(120), np.uint8).reshape(5, 6, 4)[..., :3]).pixels.shape == (5, 6, 4)
    np.testing.assert_array_equal(resized(module, SPEC, [exact])[0], prepare(SPEC, exact))


def test_a_snapshot_of_any_format_is_the_same_picture_in_other_memory():
    for given, meant in camera_formats(np.array, 9, 33):
        copy = frames.snapshot(given)
        assert np.array_equal(copy, meant) and not np.may_share_memory(copy, given)


def test_bgrx_that_is_reversed_like_bgr_is_refused():
    with pytest.raises(BadInput, match="2::-1"):
        frames.host_frame(noise(4, 4, 4)[..., ::-1])


@pytest.mark.parametrize("integrated, height, sent", [(False, 14, True), (False, 200, False), (True, 14, False)])
def test_a_frame_is_sent_whole_only_where_that_saves_crossing_a_bus(module, monkeypatch, integrated, height, sent):
    monkeypatch.setattr(cuda, "integrated", lambda: integrated)
    stream, planes, frame = cuda.Stream(), cuda.DeviceMemory(4 * 3 * 12 * 20), pinned(noise(height, 30))
    resizer, copies = Resizer(module, stream, SPEC, planes.address, 1), []
    for shade in (0, 77):  # the same buffer, filled anew
        frame[:] = shade
        resizer.take([frame], 1)
        with monkeypatch.context() as spy:
            spy.setattr(stream, "copy", lambda *ends: copies.append(cuda.Stream.copy(stream, *ends)))
            resizer.enqueue(1)
        np.testing.assert_allclose(stream.download(planes.address, (3, 12, 20), np.float32), shade, atol=1e-3)
    assert len(copies) == 2 * sent


@pytest.mark.parametrize("width", [1280, 3840, 4090, 4091, 5000])
def test_resize_takes_rows_on_both_sides_of_its_cache_size(module, width):
    spec, picture = InputSpec(300, 3), pinned(noise(7, width))
    np.testing.assert_array_equal(resized(module, spec, [picture])[0], prepare(spec, picture))


@pytest.mark.parametrize("height", [100, 400])
def test_resize_takes_some_or_all_rows_of_a_large_frame(module, height):
    spec, picture = InputSpec(8, height), noise(701, 2000)
    np.testing.assert_array_equal(resized(module, spec, [picture])[0], prepare(spec, picture))


def scene(kind, seed, count, classes):
    random = np.random.RandomState(seed)
    centres, sizes = random.uniform(-0.05, 1.05, (count, 2)), random.uniform(0.02, 0.4, (count, 2))
    scores = random.uniform(0, 1, (count, classes)) ** 8
    if kind == "crowded":
        centres, scores = centres[random.randint(0, 5, count)] + random.normal(0, 0.03, (count, 2)), scores**0.1
    elif kind == "tied":  # equal scores, equal boxes, and overlaps of exactly the threshold
        centres, sizes, scores = np.round(centres * 4) / 4, np.round(sizes * 4) / 2, np.round(scores * 4) / 4
    elif kind == "empty":
        scores *= 0.25
    elif kind == "broken":
        sizes[::3] *= -1
        sizes[::7, 0], centres[::11], scores[::13, 0] = np.inf, np.nan, np.nan
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32), scores.astype(np.float32)


def check_nms(module, scenes, selection):
    spec, stream = InputSpec(32, 32, fit="letterbox"), cuda.Stream()
    boxes, scores = (np.stack(part) for part in zip(*scenes))
    classes = Classes(tuple(range(1, scores.shape[2] + 1)), tuple(map(str, range(scores.shape[2]))))
    memory = [cuda.DeviceMemory(array.nbytes) for array in (boxes, scores)]
    for block, array in zip(memory, (boxes, scores)):
        stream.upload(block.address, array)
    resizer = Resizer(module, stream, spec, 0, len(scenes))
    resizer.take([noise(48, 64)] * len(scenes), len(scenes))
    results = Results(resizer, spec, classes, selection.max_detections, len(scenes))
    selector = Selector(module, stream, results, selection, memory[0].address, memory[1].address, scores.shape)
    for _ in range(2):  # a run must leave nothing behind
        selector.enqueue(len(scenes))
    stream.wait()
    picked = stream.download(selector.picks.address, (len(scenes), selection.max_detections, 2), np.int32)
    for item in range(len(scenes)):
        with np.errstate(invalid="ignore"):
            picks = select(boxes[item], scores[item], selection)
            expected = to_detections(gather(boxes[item], scores[item], picks), spec, classes, 64, 48)
        np.testing.assert_array_equal(picked[item, : len(picks.rows)].T, picks)
        found = results.read(item)
        assert [one[1:] for one in found] == [one[1:] for one in expected]
        np.testing.assert_allclose([one.box for one in found], [one.box for one in expected], atol=1e-4)
    return len(found)


@pytest.mark.parametrize("kind", ["scattered", "crowded", "tied", "empty", "broken"])
@pytest.mark.parametrize("best_class_only, class_agnostic", list(itertools.product([False, True], repeat=2)))
def test_nms_equals_numpy(module, kind, best_class_only, class_agnostic):
    scenes = [scene(kind, seed, 401, 5) for seed in range(2)]
    for iou_threshold, max_per_class in ((0.5, 20), (0.3, 3), (None, 20)):
        selection = Selection(0.25, iou_threshold, 20, max_per_class, best_class_only, class_agnostic)
        assert (check_nms(module, scenes, selection) == 0) == (kind == "empty")


def test_detections_leave_pinned_memory_in_one_piece(module, monkeypatch):
    read, fetch, pieces = Results.read, ctypes.string_at, []

    def fetch_and_wipe(address, size):
        pieces.append(fetch(address, size))
        ctypes.memset(address, 0, size)
        return pieces[-1]

    def watched(results, item):
        with monkeypatch.context() as spy:
            spy.setattr(ctypes, "string_at", fetch_and_wipe)
            return read(results, item)

    monkeypatch.setattr(Results, "read", watched)
    assert check_nms(module, [scene("scattered", 0, 401, 5)], Selection(0.25, 0.5, 20, 20)) > 10
    assert len(pieces) == 1


def test_nms_has_no_cap_on_candidates(module):
    assert check_nms(module, [scene("crowded", 0, 3000, 7)], Selection(0.0, 0.1, 300, 300)) > 50


@pytest.mark.parametrize("spread", ["equal", "few", "vast", "capped"])
def test_nms_takes_a_long_list_whatever_its_scores(module, spread):
    boxes, scores = scene("scattered", 2, 2500, 2)
    unusual = {"equal": 0 * scores + 0.5, "few": np.ceil(scores * 3) / 3, "vast": 2 ** (250 * scores**0.125 - 124)}
    scores = unusual.get(spread, scores)
    scores[7, 0] = np.inf if spread == "vast" else scores[7, 0]
    selection = Selection(0.0, 0.05, 900, 900, max_candidates=1100 if spread == "capped" else 0)
    assert 50 < check_nms(module, [(boxes, scores)], selection) < 900


def test_nms_counts_a_class_across_many_groups(module):
    assert check_nms(module, [scene("scattered", 0, 400, 2)], Selection(0.0, 0.9, 600, 270)) > 300


def test_nms_is_held_to_more_detections_than_shared_memory_takes(module):
    assert check_nms(module, [scene("scattered", 0, 2500, 1)], Selection(0.0, 0.4, 2000, 2000)) > 600


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 257, 2048, 2049])
def test_nms_takes_counts_on_both_sides_of_its_group_and_shared_memory_sizes(module, count):
    assert check_nms(module, [scene("scattered", 1, count, 1)], Selection(0.0, 0.1, 300, 300))


def test_nms_follows_a_chain_in_which_each_box_suppresses_only_the_next(module):
    boxes = np.array([[n / 120, 0.3, (n + 4) / 120, 0.6] for n in range(100)], np.float32)
    scores = np.linspace(0.9, 0.5, 100, dtype=np.float32)[:, None]
    assert check_nms(module, [(boxes, scores)], Selection(0.25, 0.5, 100, 100)) == 50


@pytest.fixture
def compiler():
    return nvrtc.find() or pytest.skip("NVRTC is not installed")


def test_kernels_compile_for_the_oldest_gpu_that_nvrtc_knows(compiler):
    image = compiler.compile(kernel_source(), (5, 3) if compiler.version < (13, 0) else (7, 5))
    assert all(name in image for name in (b"resize_2_taps", b"find_candidates", b"suppress", b"collect"))


def test_compiling_leaves_the_callers_text_encoding_alone(compiler):
    before = locale.nl_langinfo(locale.CODESET)
    compiler.compile(b"__global__ void empty() {}", (7, 5))
    assert locale.nl_langinfo(locale.CODESET) == before


def test_a_compile_error_carries_the_log(compiler):
    with pytest.raises(Refused, match="no_such_name"):
        compiler.compile(b"__global__ void broken() { no_such_name(); }", (7, 5))


@pytest.fixture
def diagnose(compiler, module, monkeypatch):
    """`doctor`'s trial of the real NVRTC, as if with that GPU and driver."""

    def diagnose(capability, driver=(99, 0)):
        monkeypatch.setattr(nvrtc, "_candidates", lambda: [compiler.path])
        monkeypatch.setattr(cuda, "gpu", lambda measure_free: cuda.Gpu("GPU", capability, 0, 0, False))
        monkeypatch.setattr(cuda, "version", lambda: driver)
        nvrtc.find.cache_clear()
        return trials._TRIALS["nvrtc"]()

    yield diagnose
    nvrtc.find.cache_clear()


def test_doctor_passes_no_compiler_that_cannot_serve_the_gpu(compiler, diagnose):
    assert "has dropped compute capability 2.0" in diagnose((2, 0))["error"] and nvrtc.find() is None
    assert "newer than the driver" in diagnose((7, 5), (9, 0))["error"]
    older = (compiler.version[0], compiler.version[1] - 1)  # which takes its machine code, but not its PTX
    assert "newer than the driver" in diagnose((99, 0), older)["error"]


def test_doctor_really_compiles_the_kernels(compiler, diagnose, monkeypatch):
    capability = (7, 5) if isinstance(cuda.driver(), Driver) else cuda.gpu(measure_free=False).capability
    assert diagnose(capability) == {"version": compiler.version}
    monkeypatch.setattr(kernels, "kernel_source", lambda: b"no_such_type broken;")
    assert "no_such_type" in diagnose(capability)["error"]
