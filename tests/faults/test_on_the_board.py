"""Faults planted in the kernels and in the code around an engine. `build` must never leave one in `run`'s way.

tests/board/proving has the faults of engines themselves.
"""

import pytest
from support import emulated_gpu, toy_proof
from support.planting import changed_text, plant

from trtfit.board import runtime
from trtfit.board.runtime import gpu_resize

ANTIALIAS, NO_PLUGIN, PLUGIN = {"form": "none", "spec": {"antialias": True}}, {"form": "none"}, {"form": "batched"}
KERNELS = [
    (NO_PLUGIN, "resize.cu", "pixel[channel] += blend * tap.weight", "pixel[channel] += blend * 0.5f"),
    (NO_PLUGIN, "resize.cu", "{job.fill[0], job.fill[1], job.fill[2]}", "{job.fill[2], job.fill[1], job.fill[0]}"),
    (NO_PLUGIN, "resize.cu", "+ channel * frame.channel_stride;", "+ channel;"),
    (NO_PLUGIN, "resize.cu", "blockIdx.y];\n    const unsigned char*", "blockIdx.y % 2];\n    const unsigned char*"),
    (ANTIALIAS, "resize.cu", "fmaxf(step, 1)", "1"),
    (NO_PLUGIN, "nms.cu", "> job.iou_threshold;", "> job.iou_threshold + 0.01f;"),
    (NO_PLUGIN, "nms.cu", "if (!(score > job.score_threshold))", "if (!(score > job.score_threshold + 0.005f))"),
    (NO_PLUGIN, "nms.cu", "(better.column == other.column || job.class_agnostic) && ", ""),
    (NO_PLUGIN, "nms.cu", "of_class < max_per_class)", "of_class <= max_per_class)"),
    (NO_PLUGIN, "nms.cu", "if (second > first)", "if (second < first)"),
    (NO_PLUGIN, "nms.cu", "box.w, report.height, at.top,", "box.w, report.height, at.left,"),
    (NO_PLUGIN, "nms.cu", "        job.key_counts[item] = 0;\n", "        job.key_counts[item] = min(total, 2);\n"),
    (PLUGIN, "nms.cu", "first = item * capacity;", "first = item % 2 * capacity;"),
    (PLUGIN, "nms.cu", "earlier_of_class < job.max_per_class && ", ""),
    (PLUGIN, "nms.cu", "> job.iou_threshold;", "> 2;"),  # which only a lower --threshold would meet
]
# The toy has too few boxes to make a crowd, so the kernel is told to take fewer at a time.
FEW_AT_A_TIME = {"#define NEAR_KEYS 2048": "#define NEAR_KEYS 8", "max(2 * count, max(first, 64))": "3"}
IN_A_CROWD = [
    ("mine.classmates += classmate;", ""),
    ("left -= size)", "left = 0)"),
    ("mine, job)) return false;", "mine, job)) break;"),
]
RUNTIME = "board/runtime/"
AROUND_THE_KERNELS = [
    (RUNTIME + "frame_layout.py", "padded[0], 4, red", "padded[0], 3, red"),
    (RUNTIME + "frame_layout.py", "(pixels[..., ::-1], 3, 2, -1)", "(pixels[..., ::-1], 3, 0, 1)"),
    (RUNTIME + "frame_layout.py", "pixels[..., 0], 1, 0, 0", "pixels[..., 0], 1, 0, 1"),
    (RUNTIME + "gpu_resize.py", "if geometry is not slot.geometry:", "if slot.geometry is None:"),
    (RUNTIME + "gpu_resize.py", "*steps(spec, width, height))", "*steps(spec, height, width)[:1], 1)"),
    (RUNTIME + "gpu_resize.py", "slot.landing.address - lowest", "slot.landing.address"),
    (RUNTIME + "gpu_nms.py", "map(self._id_of, columns)", "columns"),
    (RUNTIME + "gpu_nms.py", "best_class_only=selection.best_class_only", "best_class_only=True"),
    (
        RUNTIME + "gpu_pipeline.py",
        "self._stream.wait()\n        count, self._count = self._count, 0\n        return [",
        "pass\n        count, self._count = self._count, 0\n        return [",
    ),
    (RUNTIME + "gpu_pipeline.py", "self._run(_STAGES)", "self._run(_STAGES[waits:])"),
    (RUNTIME + "gpu_pipeline.py", "map(self._results.read, range(count))", "map(self._results.read, [0] * count)"),
]
ON_EVERY_PATH = [
    (RUNTIME + "frame_layout.py", "self.pixel_stride, self.channel_stride", "self.pixel_stride, 0"),
    ("core/bundle/graph_outputs.py", "(earlier_of_class < selection.max_per_class)", "True"),
    (RUNTIME + "pipeline.py", "(frame.shape[1], frame.shape[0]) for", "frames[0].shape[1::-1] for"),
    (RUNTIME + "pipeline.py", "or selection.score_threshold < manifest.selection.score_threshold", ""),
    (RUNTIME + "loaded.py", "for pipeline, group in zip(itertools.cycle(pipelines), groups)",
     "for pipeline, group in zip(itertools.cycle(pipelines), (each[::-1] for each in groups))"),
]  # fmt: skip


@pytest.fixture(autouse=True)
def fresh_geometries():
    gpu_resize._geometry.cache_clear()
    yield
    gpu_resize._geometry.cache_clear()


@pytest.mark.parametrize("options", [ANTIALIAS, NO_PLUGIN, PLUGIN], ids=str)
def test_without_a_fault_the_fastest_path_is_proved(monkeypatch, tmp_path, options):
    verdict = toy_proof.proof(monkeypatch, tmp_path, **options)
    assert (verdict.wrong, verdict.unproved, verdict.path) == (None, None, runtime.GRAPH)


@pytest.mark.parametrize(("options", "file", "old", "new"), KERNELS, ids=[old[:50] for _, _, old, _ in KERNELS])
@pytest.mark.slow(keep=2)
def test_a_faulty_kernel_is_done_without(monkeypatch, tmp_path, options, file, old, new):
    right = changed_text(RUNTIME + file, old, old).encode()
    source = runtime.kernel_source().replace(right, changed_text(RUNTIME + file, old, new).encode())
    monkeypatch.setattr(runtime, "kernel_source", lambda: source)
    monkeypatch.setattr(emulated_gpu, "_libraries", [])
    verdict = toy_proof.proof(monkeypatch, tmp_path, **options)
    assert (verdict.wrong, verdict.path) == (None, runtime.CPU) and verdict.slower


@pytest.mark.parametrize(("file", "old", "new"), AROUND_THE_KERNELS, ids=[old[:50] for _, old, _ in AROUND_THE_KERNELS])
def test_so_is_faulty_code_around_the_kernels(monkeypatch, tmp_path, file, old, new):
    plant(monkeypatch, file, old, new)
    verdict = toy_proof.proof(monkeypatch, tmp_path, **NO_PLUGIN)
    assert (verdict.wrong, verdict.path) == (None, runtime.CPU) and verdict.slower


@pytest.mark.parametrize(("file", "old", "new"), ON_EVERY_PATH, ids=[old[:50] for _, old, _ in ON_EVERY_PATH])
def test_with_no_right_path_left_the_engine_is_not_kept(monkeypatch, tmp_path, file, old, new):
    plant(monkeypatch, file, old, new)
    assert toy_proof.proof(monkeypatch, tmp_path, **PLUGIN).wrong


@pytest.mark.parametrize(("old", "new"), [("left -= size)",) * 2, *IN_A_CROWD])
@pytest.mark.slow(keep=2)
def test_a_kernel_that_is_faulty_only_in_a_crowd_is_done_without(monkeypatch, tmp_path, old, new):
    source = runtime.kernel_source().decode()
    for before, after in {**FEW_AT_A_TIME, old: new}.items():
        assert source.count(before) == 1
        source = source.replace(before, after)
    monkeypatch.setattr(runtime, "kernel_source", source.encode)
    monkeypatch.setattr(emulated_gpu, "_libraries", [])
    verdict = toy_proof.proof(monkeypatch, tmp_path, **NO_PLUGIN)
    assert (verdict.wrong, verdict.path) == (None, runtime.GRAPH if old == new else runtime.CPU)
