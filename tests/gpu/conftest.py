"""Starts what the chosen tests will wait for: builds, and compute-sanitizer. `tests/gpu/run` sets the rest up."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "engine(name, precision): the bundle or ONNX file that the `built` fixture gives"
    )
    config.addinivalue_line("markers", "sanitizer: the test reads the `sanitizing` fixture")


def pytest_collection_modifyitems(items):
    """The tests that wait for nothing run while the first engines are built."""
    if "TRTFIT_GPU_WORK" in os.environ:
        items.sort(key=lambda item: any(map(item.get_closest_marker, ("engine", "sanitizer"))))


@pytest.fixture(scope="session")
def gpu_work():
    if "TRTFIT_GPU_WORK" not in os.environ:
        pytest.skip("needs a GPU: run tests/gpu/run")
    return Path(os.environ["TRTFIT_GPU_WORK"])


@pytest.fixture(scope="session", autouse=True)
def builds(request, gpu_work):
    """By name and precision, the coming result of `trtfit build`. Tests run while later engines are built."""
    wanted = [mark.args for item in request.session.items for mark in item.iter_markers("engine")]
    names = [name for name, _ in wanted]
    wanted = sorted(set(wanted), key=lambda key: (names.index(key[0]), key[1]))  # in the order that tests wait for them
    first_of_network, futures = {}, {}
    for key in wanted:
        first_of_network.setdefault(_network(*key), key)

    def build(key):
        first = first_of_network[_network(*key)]
        if first != key:
            futures[first].result()  # its timings make this build several times shorter
        return _build(gpu_work, *key)

    with ThreadPoolExecutor(int(os.environ.get("TRTFIT_GPU_JOBS", "1"))) as pool:
        for key in wanted:
            futures[key] = pool.submit(build, key)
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


@pytest.fixture(scope="session", autouse=True)
def sanitizing(request, gpu_work):
    """The coming results of compute-sanitizer's tools on the kernels' tests, if it is installed and a test asks."""
    asked = any(item.get_closest_marker("sanitizer") for item in request.session.items)
    tools = ("memcheck", "racecheck", "synccheck") if asked and shutil.which("compute-sanitizer") else ()
    tests = [sys.executable, "-m", "pytest", "-q", "-k", "not compile"]
    tests += map(str, Path(__file__).parents[1].glob("board/runtime/test_*kernels.py"))
    commands = [["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"] + tests for tool in tools]
    alone = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    with ThreadPoolExecutor(3) as pool:
        yield [pool.submit(_run, command, stderr=subprocess.STDOUT, env=alone) for command in commands]


def _run(command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", **options)


def _network(name, precision):
    return name.split("-")[0], precision


def _build(work, name, precision):
    if (work / name).is_dir():  # from the bundle alone
        program = [str(work / name / "trtfit.pyz")]
    else:
        program = ["-c", "import sys; from trtfit.board.commands import *; sys.exit(dispatch('trtfit', COMMANDS))"]
    command = [sys.executable] + program + ["build", str(work / name), "--precision", precision]
    result = _run(command, stderr=subprocess.PIPE)
    (work / "{}-{}.stderr".format(name, precision)).write_text(result.stderr, encoding="utf-8")
    return result
