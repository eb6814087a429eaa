"""The real Triton server that the `nvidia-pytriton` wheel holds, on the loopback address."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import tritonclient.http as triton

_ABOUT = "import json, site, sys; print(json.dumps([site.getsitepackages()[0], sys.base_prefix, sys.version_info[:2]]))"
# It has no TensorRT backend, and there may be no GPU. The rest of the config is served as it was written.
_STAND_INS = {'platform: "tensorrt_plan"': 'backend: "python"', "KIND_GPU": "KIND_CPU"}


class Server:
    def __init__(self, repository):
        self._repository = repository
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.http_port, self.grpc_port = first.getsockname()[1], second.getsockname()[1]
        self.url = f"127.0.0.1:{self.http_port}"

    def client(self):
        return triton.InferenceServerClient(self.url)

    @contextlib.contextmanager
    def serving(self, bundle):
        """`bundle` must have plain NMS, since ONNX Runtime has no plugins."""
        (source,) = (bundle / "triton").iterdir()
        model = shutil.copytree(source, self._repository / source.name)
        config = (model / "config.pbtxt").read_text("utf-8")
        for real, stand_in in _STAND_INS.items():
            assert config.count(real) == 1
            config = config.replace(real, stand_in)
        (model / "config.pbtxt").write_text(config, "utf-8")
        (model / "1").mkdir()
        shutil.copy(bundle / "model.onnx", model / "1")
        shutil.copy(Path(__file__).with_name("triton_backend.py"), model / "1/model.py")
        with self.client() as client:
            try:
                client.load_model(model.name)
                yield
            finally:
                client.unload_model(model.name)
                _wait_until(lambda: client.get_model_repository_index()[0].get("state") != "UNLOADING")
                shutil.rmtree(model)


@contextlib.contextmanager
def running(python, folder):
    packages, home, (major, minor) = json.loads(subprocess.check_output([python, "-c", _ABOUT]))
    triton_home, repository = Path(packages, "pytriton/tritonserver"), folder / "repository"
    repository.mkdir()
    backend = folder / "backends/python"
    backend.mkdir(parents=True)
    for part in ("backends/python", f"python_backend_stubs/{major}.{minor}"):
        for file in (triton_home / part).iterdir():
            (backend / file.name).symlink_to(file)
    server = Server(repository)
    command = [
        triton_home / "bin/tritonserver",
        f"--model-repository={repository}",
        f"--backend-directory={backend.parent}",
        "--model-control-mode=explicit",
        *("--http-address=127.0.0.1", f"--http-port={server.http_port}"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={server.grpc_port}"),
        *("--allow-metrics=false", "--allow-sagemaker=false", "--allow-vertex-ai=false"),
    ]
    environment = dict(os.environ, PYTHONHOME=home, PYTHONPATH=packages, LD_LIBRARY_PATH=f"{home}/lib")
    log = folder / "triton.log"

    def live():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(OSError), server.client() as client:
            return client.is_server_live()

    with log.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process:
        try:
            _wait_until(live)
            yield server
        finally:
            process.terminate()


def _wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "Triton did not get there"
        time.sleep(0.05)
