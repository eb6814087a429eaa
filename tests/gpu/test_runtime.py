"""The runtime on real TensorRT, with the sample model."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.answers import assert_same
from support.sample import PICTURE, assert_finds_the_shapes

from trtfit.board import proving
from trtfit.board.api import build, load
from trtfit.board.building import ensure_engine
from trtfit.board.commands import COMMANDS, dispatch
from trtfit.board.device import cuda, nvrtc
from trtfit.board.device.adapter import running
from trtfit.board.runtime import kernels
from trtfit.board.runtime.session import Session
from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.probe import load_probe
from trtfit.core.pictures import read_picture
from trtfit.core.steps.gathering import to_detections

FORMS = ("none", "efficient", "batched", "plain")
ENGINES = [("sample-" + form, "fp32") for form in FORMS + ("logits",)]
ENGINES += [("ranged-" + form, "fp32") for form in FORMS] + [("triple-batched", "fp32")]
sample = pytest.mark.engine("sample-none", "fp32")


@pytest.fixture(scope="module")
def picture():
    return read_picture(PICTURE)


@pytest.fixture(scope="module")
def views(picture):
    """Of many sizes, the largest 4K."""
    large = picture.repeat(6, axis=0).repeat(6, axis=1)
    return [picture, picture[:, ::-1], large, picture[::3, ::3], picture[20:300, 10:400], picture[:1, :1], picture]


@pytest.fixture(params=["named", "bindings"])
def api(request, monkeypatch):
    """TensorRT 8.5 and 8.6 have both."""
    engine = running.import_tensorrt().ICudaEngine
    if not hasattr(engine, "num_io_tensors" if request.param == "named" else "num_bindings"):
        pytest.skip("this TensorRT lacks that API")
    monkeypatch.setattr(running, "has_named_tensors", lambda _: request.param == "named")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("key", [pytest.param(k, marks=pytest.mark.engine(*k), id="-".join(k)) for k in ENGINES])
def test_every_form_and_batch_finds_the_shapes_through_both_apis(built, key, api, views, capfd):
    bundle = open_bundle(built)
    assert ensure_engine(bundle, key[1]).variant.nms == bundle.manifest.nms, "the build fell back"
    detector = load(built, backend="tensorrt", precision=key[1], threshold=0.5)
    alone = [detector(view) for view in views]
    assert_finds_the_shapes(alone[0], overlap=0.7)
    for together in (detector.batch(views), list(detector.stream(views))):
        assert len(together) == len(views)
        for found, expected in zip(together, alone):
            assert_same(found, expected)
    assert capfd.readouterr().err == ""  # no slower path, and no complaint from TensorRT


@pytest.mark.parametrize("form", [pytest.param(f, marks=pytest.mark.engine("sample-" + f, "fp32")) for f in FORMS])
def test_without_nvrtc_the_cpu_gives_the_same_answers(built, form, views, monkeypatch, capsys):
    expected = load(built, precision="fp32").batch(views)
    monkeypatch.setattr(nvrtc, "find", lambda: None)
    assert load(built, precision="fp32").batch(views) == expected and not capsys.readouterr().err  # from the cache
    for cached in built.glob("engines/kernels-*"):
        cached.write_bytes(cached.read_bytes()[:-100])
    for found, wanted in zip(load(built, precision="fp32").batch(views), expected):
        assert_same(found, wanted)
    assert "run on the CPU" in capsys.readouterr().err


@sample
def test_frame_buffers_and_gpu_frames_give_the_same_answers(built, picture):
    detector = load(built, precision="fp32")
    buffer = detector.frame_buffer(picture.shape[1], picture.shape[0])
    buffer[:] = picture[..., ::-1]
    with cuda.Current():
        memory, writer = cuda.DeviceMemory(picture.size), cuda.Stream()
        writer.upload(memory.address, picture)

    class OnGpu:
        __cuda_array_interface__ = dict(picture.__array_interface__, data=(memory.address, 0), stream=writer.address)

    assert detector(OnGpu()) == detector(buffer[..., ::-1]) == detector(picture) != []


@sample
def test_two_detectors_load_and_run_on_two_threads(built, views):
    expected = load(built, precision="fp32").batch(views)

    def work(order):
        detector = load(built, precision="fp32")
        return all([detector(view) for view in views[::order]] == expected[::order] for _ in range(30))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, (1, -1))) == [True, True]


@sample
def test_the_proof_catches_an_engine_that_is_fed_wrongly(built):
    bundle = open_bundle(built)
    engine = ensure_engine(bundle, "fp32")
    verdict = proving.engine(bundle, engine.variant, engine.path.read_bytes(), "fp32")
    assert (verdict.wrong, verdict.unproved, verdict.path) == (None, None, "graph")
    padded = bundle.manifest._replace(input=bundle.manifest.input._replace(fit="corner"))
    verdict = proving.engine(bundle._replace(manifest=padded), engine.variant, engine.path.read_bytes(), "fp16")
    assert "part before NMS" in verdict.wrong


@sample
def test_a_faulty_kernel_is_done_without(built, monkeypatch):
    bundle, source = open_bundle(built), kernels.kernel_source()
    engine = ensure_engine(bundle, "fp32")
    monkeypatch.setattr(kernels, "kernel_source", lambda: source.replace(b"> job.iou_threshold;", b"> 2;"))
    verdict = proving.engine(bundle, engine.variant, engine.path.read_bytes(), "fp32")
    assert (verdict.wrong, verdict.path) == (None, "cpu") and "detection" in verdict.slower


def test_a_stored_bundle_of_format_1_builds_and_runs(gpu_work, tmp_path):
    folder = Path(shutil.copytree(str(Path(__file__).parents[1] / "data/format-1"), str(tmp_path / "bundle")))
    record = json.loads(build(folder).with_suffix(".json").read_text())
    assert (record["unproved"], record["path"]) == (None, "graph")
    manifest, probe = open_bundle(folder).manifest, load_probe(folder / "probe.npz")
    expected = to_detections(probe.detections, manifest.input, manifest.classes, *probe.picture.shape[1::-1])
    assert_same(load(folder, backend="tensorrt")(probe.picture), expected)


@sample
def test_bench_reports_every_stage(built, capsys):
    assert dispatch("trtfit", COMMANDS, ["bench", str(built), "--precision", "fp32", "--seconds", "0.4", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert list(figures["stages_ms"]) == ["copy", "resize", "network", "nms", "results"]
    assert figures["backend"] == "tensorrt" and min(figures["stages_ms"].values()) > 0


@pytest.mark.engine("raw", "fp32")
def test_a_raw_model_splits_a_large_batch(built, api):
    x = np.linspace(-3, 3, 25, dtype=np.float32).reshape(5, 5)
    np.testing.assert_allclose(load(built, backend="tensorrt")({"x": x})["y"], 1 / (1 + np.exp(-x)), atol=1e-5)


@pytest.mark.engine("nonzero.onnx", "fp32")
def test_an_output_may_be_sized_by_the_data(built):
    with cuda.Current():
        session = Session(running.Engine(build(built, precision="fp32").read_bytes()))
    for x in (np.eye(2, 5), np.ones((2, 5)), np.zeros((2, 5))):
        np.testing.assert_array_equal(session({"x": x})["y"], np.nonzero(x))


@pytest.mark.sanitizer
def test_compute_sanitizer_finds_nothing_in_the_kernels(sanitizing):
    if not sanitizing:
        pytest.skip("compute-sanitizer is not installed")
    for result in (future.result() for future in sanitizing):
        print(result.stdout[-300:])
        assert result.returncode == 0 and "SUMMARY: 0" in result.stdout, result.stdout[:3000]
