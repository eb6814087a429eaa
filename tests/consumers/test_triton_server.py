"""The bundle's repository and client against a real Triton server, with only the engine's backend standing in."""

import json
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from support import sample

import trtfit
from trtfit.core.pictures import read_picture

triton = pytest.importorskip("tritonclient.http", reason="needs tritonclient")


@pytest.fixture(scope="module")
def server(consumer_python, tmp_path_factory):
    from support.triton_server import running

    with running(consumer_python, tmp_path_factory.mktemp("triton")) as server:
        yield server


def convert(folder, **options):
    return trtfit.convert(sample.MODEL, folder / "bundle", target="trt-8.6", consumer="triton", nms="plain", **options)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return convert(tmp_path_factory.mktemp("batched"))


def client(bundle, url, *pictures, python=(sys.executable,)):
    command = [*python, bundle / "triton-client.py", "--url", url, *(pictures or [sample.PICTURE])]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def assert_says(result, *words):
    assert result.returncode == 2 and result.stderr.startswith("error: ") and "Traceback" not in result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def test_the_client_gets_what_run_gives_and_one_bad_picture_costs_no_other(server, bundle, tmp_path):
    (tmp_path / "a broken one.jpg").write_text("no picture")
    shutil.copy(sample.PICTURE, tmp_path / "b.png")
    with server.serving(bundle):
        result = client(bundle, f"http://{server.url}/", tmp_path, tmp_path / "absent.png", sample.PICTURE)
    assert_says(result, "a broken one.jpg", "absent.png")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [answer["image"] for answer in answers] == [str(tmp_path / "b.png"), str(sample.PICTURE)]
    with trtfit.load(bundle, backend="onnxruntime") as detector:
        expected = detector(read_picture(sample.PICTURE))
    for answer in answers:
        sample.assert_finds_the_shapes(answer["detections"])
        for found, wanted in zip(answer["detections"], expected, strict=True):
            assert (found["class_id"], found["label"]) == (wanted.class_id, wanted.label)
            assert [*found["box"], found["score"]] == pytest.approx([*wanted.box, wanted.score], abs=0.01)


def test_it_takes_batches_up_to_the_engines(server, bundle):
    def counts(size):
        request = triton.InferInput("picture", [size, 3, 128, 128], "FP32")
        request.set_data_from_numpy(np.zeros(request.shape(), np.float32))
        return connection.infer("detector", [request]).as_numpy("num_detections")

    with server.serving(bundle), server.client() as connection:
        assert "dynamic_batching" in connection.get_model_config("detector")
        assert counts(8).shape == (8, 1)
        with pytest.raises(triton.InferenceServerException, match="batch-size must be <= 8"):
            counts(9)


def test_without_batching_and_with_the_client_of_another_bundle(server, tmp_path):
    single = convert(tmp_path, batch=1)
    with server.serving(single):
        result = client(single, server.url)
        assert result.returncode == 0, result.stderr
        sample.assert_finds_the_shapes(json.loads(result.stdout)["detections"])

        (single / "triton-labels.json").write_text('\ufeff{"1": "only"}\r\n', "utf-8")
        assert_says(client(single, server.url), "has no class", "the bundle that Triton serves")
        script = single / "triton-client.py"
        script.write_text(script.read_text("utf-8").replace("width=128", "width=96"), "utf-8")
        assert_says(client(single, server.url), "unexpected shape", "this very bundle")


def test_a_model_that_is_not_loaded(server, bundle):
    assert_says(client(bundle, server.url), "has not loaded", "trtfit.pyz build")


def test_the_grpc_port(server, bundle):
    assert_says(client(bundle, f"127.0.0.1:{server.grpc_port}"), "HTTP port")


def test_no_server(bundle):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{unanswered.getsockname()[1]}"
        assert_says(client(bundle, url), url, "Start tritonserver")
    assert_says(client(bundle, "127.0.0.1:port"), "HOST:PORT")


def test_what_the_client_lacks_is_named(bundle, tmp_path):
    unused = "127.0.0.1:port"
    assert_says(client(bundle, unused, python=(sys.executable, "-S", "-E")), "pip install 'tritonclient[http]'")
    assert_says(client(bundle, unused, tmp_path), "holds no pictures")
    shutil.copy(bundle / "triton-client.py", tmp_path)
    assert_says(client(tmp_path, unused), "trtfit.pyz is missing")
