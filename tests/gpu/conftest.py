"""Builds the engines that the chosen tests are marked to need, side by side. `tests/gpu/run` sets the rest up."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "engine(name, precision): the bundle or ONNX file that the `built` fixture gives"
    )


@pytest.fixture(scope="session")
def gpu_work():
    if "TRTFIT_GPU_WORK" not in os.environ:
        pytest.skip("needs a GPU: run tests/gpu/run")
    return Path(os.environ["TRTFIT_GPU_WORK"])


@pytest.fixture(scope="session")
def builds(request, gpu_work):
    """By name and precision, the coming result of `trtfit build`. Tests run while later engines are built."""
    wanted = [mark.args for item in request.session.items for mark in item.iter_markers("engine")]
    first_of_network, futures = {}, {}
    for key in wanted:
        first_of_network.setdefault(_network(*key), key)

    def build(key):
        first = first_of_network[_network(*key)]
        if first != key:
            futures[first].result()  # its timings make this build several times shorter
        return _build(gpu_work, *key)

    with ThreadPoolExecutor(int(os.environ.get("TRTFIT_GPU_JOBS", "1"))) as pool:
        for key in list(first_of_network.values()) + wanted:
            futures[key] = futures.get(key) or pool.submit(build, key)
        yield futures
        for future in futures.values():
            future.cancel()


@pytest.fixture
def built(request, builds, gpu_work):
    """The path of the bundle or ONNX file in the test's `engine` mark, once its engine is built."""
    name, precision = request.node.get_closest_marker("engine").args
    results = {key: future.result() for key, future in builds.items() if key[0] == name}  # they write to one folder
    result = results[name, precision]
    assert result.returncode == 0, result.stderr
    return gpu_work / name


def _network(name, precision):
    return name.split("-")[0], precision


def _build(work, name, precision):
    if (work / name).is_dir():  # from the bundle alone
        program = [str(work / name / "trtfit.pyz")]
    else:
        program = ["-c", "import sys; from trtfit.board.commands import *; sys.exit(dispatch('trtfit', COMMANDS))"]
    command = [sys.executable] + program + ["build", str(work / name), "--precision", precision]
    library = Path(os.environ.get("TRTFIT_GPU_SHARING", "")) / "sharing.so"
    environment = dict(os.environ, LD_PRELOAD=str(library)) if library.is_absolute() else None
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", env=environment)
    (work / "{}-{}.stderr".format(name, precision)).write_text(result.stderr, encoding="utf-8")
    return result
