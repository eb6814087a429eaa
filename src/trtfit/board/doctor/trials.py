"""Tries each native library in a process of its own: a broken one may crash, or hang, whoever loads it."""

import ctypes
import importlib
import json
import os
import subprocess
from typing import Any, Callable, Dict

from ...core.errors import Refused
from ..device import adapter
from ..device.launch import ending, python_command

TIMEOUT_SECONDS = 60
_MARK = "trtfit-trial:"  # libraries print things of their own

Report = Dict[str, Any]  # what the trial found, or under "error" why it could not


def run(name: str) -> Report:
    command = python_command("doctor.trials", "perform", name)
    environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", CUDA_CACHE_DISABLE="1")
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return {"error": "it hangs"}
    _, mark, rest = done.stdout.decode("utf-8", "replace").rpartition(_MARK)
    return dict(json.loads(rest.splitlines()[0])) if mark else {"error": "it ends with " + ending(done.returncode)}


def perform(name: str) -> None:
    try:
        report = _TRIALS[name]()
    except Exception as error:  # whatever goes wrong is the finding
        report = {"error": (str(error).strip().splitlines() or [type(error).__name__])[-1]}
    print(_MARK + json.dumps(report), flush=True)
    os._exit(0)


def _tensorrt() -> Report:
    name = adapter.installed()
    if name is None:
        return {"missing": True}
    trt = importlib.import_module(name)
    return {"library": adapter.describe(trt), "plugins": adapter.plugin_names(trt, trt.Logger(trt.Logger.ERROR))}


def _cuda() -> Report:
    status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    from ..device import cuda

    gpu = cuda.gpu(measure_free=False)
    return dict(gpu._asdict(), version=cuda.version()) if gpu else {"error": "cuInit returns {}".format(status)}


def _nvrtc() -> Report:
    """Compiles and loads the runtime's own kernels, as `build` will."""
    from ..device import cuda, nvrtc
    from ..runtime import kernels

    compiler = nvrtc.find()
    if compiler is None:
        return next(({"version": one.version, "error": why} for one, why in nvrtc.installed()), {"missing": True})
    if cuda.gpu(measure_free=False) is None:
        return {"version": compiler.version, "untried": "there is no GPU"}
    try:
        with cuda.Current():
            kernels.load(None)
    except Refused as error:
        verdict = "untried" if cuda.lacks_memory(error) else "error"
        return {"version": compiler.version, verdict: str(error).splitlines()[0].partition(". ")[0]}
    return {"version": compiler.version}


def _numpy() -> Report:
    return {"version": importlib.import_module("numpy").__version__}


_TRIALS: Dict[str, Callable[[], Report]] = {"tensorrt": _tensorrt, "cuda": _cuda, "nvrtc": _nvrtc, "numpy": _numpy}
