"""The repository's config against Triton's own schema, and the bundle's client against a stand-in for the server.

These need no installed server, and cover the graphs with plugins; `test_triton_server.py` has the real one.
"""

import contextlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image
from support import sample
from support.consumers import AWKWARD_LABELS, assert_sees_what_the_original_sees

import trtfit
from trtfit.core.bundle import open_bundle

schema = pytest.importorskip("tritonclient.grpc.model_config_pb2", reason="needs tritonclient")
TYPES = {schema.TYPE_FP32: ("FP32", np.float32), schema.TYPE_INT32: ("INT32", np.int32)}


def read_config(bundle):
    (path,) = bundle.glob("triton/*/config.pbtxt")
    config = text_format.Parse(path.read_text("utf-8"), schema.ModelConfig())
    assert (config.name, config.platform) == (path.parent.name, "tensorrt_plan")
    assert bundle / open_bundle(bundle).manifest.variants[0].engine == path.parent / "1" / "model.plan"
    return config


@contextlib.contextmanager
def serving(config, infer):
    """Answers as Triton's HTTP protocol does, with each request last in a batch behind two others."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in ("/v2/health/live", f"/v2/models/{config.name}/ready") else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_POST(self):
            assert self.path == f"/v2/models/{config.name}/infer"
            body, split = (
                self.rfile.read(int(self.headers["Content-Length"])),
                int(self.headers["Inference-Header-Content-Length"]),
            )
            (given,), (declared,) = json.loads(body[:split])["inputs"], config.input
            assert (given["name"], given["shape"]) == (declared.name, [1, *declared.dims])
            request = np.frombuffer(body[split:], TYPES[declared.data_type][1]).reshape(given["shape"])
            results, outputs = infer({declared.name: np.concatenate([request * 0, 255 - request, request])}), []
            for output in config.output:
                data, (name, dtype) = results[output.name][-1:], TYPES[output.data_type]
                assert (data.dtype, list(data.shape[1:])) == (dtype, output.dims)
                outputs.append(
                    {"name": output.name, "datatype": name, "shape": data.shape, "data": data.ravel().tolist()}
                )
            reply = json.dumps({"outputs": outputs}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def ask(bundle, engine, picture):
    with serving(read_config(bundle), engine(bundle / "model.onnx")) as url:
        printed = subprocess.check_output([sys.executable, bundle / "triton-client.py", "--url", url, picture])
    return json.loads(printed)["detections"]


def test_the_client_sees_what_the_original_sees(subject, engine, tmp_path):
    bundle = trtfit.convert(subject.model, tmp_path / "bundle", target="trt-10.3", consumer="triton")
    Image.fromarray(subject.picture).save(tmp_path / "picture.png")
    found = ask(bundle, engine, tmp_path / "picture.png")
    assert all(each["label"] == subject.names[each["class_id"] - subject.first_id] for each in found)
    assert_sees_what_the_original_sees([(each["box"], each["score"], each["label"]) for each in found], subject, 0.97)

    config = read_config(bundle)
    assert config.max_batch_size == 8 and config.HasField("dynamic_batching")
    assert [(group.kind, group.count, group.gpus) for group in config.instance_group] == [
        (schema.ModelInstanceGroup.KIND_GPU, 1, [])
    ]


def test_a_batch_of_one_states_whole_shapes(tmp_path):
    config = read_config(trtfit.convert(sample.MODEL, tmp_path / "b", target="trt-7.1", consumer="triton", batch=1))
    assert config.max_batch_size == 0 and not config.HasField("dynamic_batching")
    assert (config.input[0].dims, config.output[0].dims) == ([1, 3, 128, 128], [1, 1])


@pytest.mark.slow
def test_labels_stay_text(convert_with_labels, engine):
    found = ask(convert_with_labels("triton", AWKWARD_LABELS), engine, sample.PICTURE)
    assert {each["label"] for each in found} == set(AWKWARD_LABELS)
