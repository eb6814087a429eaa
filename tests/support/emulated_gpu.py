"""A stand-in for the GPU: the runtime's real kernels, compiled for the CPU, behind the driver calls that it makes.

Work given to a stream runs only once something waits for it, so a missing wait gives wrong answers here too.
"""

import ctypes
import itertools
import re
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from trtfit.board import runtime
from trtfit.board.device import cuda
from trtfit.board.runtime import kernels

_INVALID_CONTEXT, _ALREADY_REGISTERED, _CAPTURE_UNSUPPORTED, _CAPTURE_INVALIDATED = 201, 712, 900, 901
_libraries = []


def use_gpu(monkeypatch, folder):
    """The kernels' module on the real GPU, or else on an emulated one."""
    if cuda.gpu(measure_free=False):
        with cuda.Current():
            return kernels.load(None)
    return emulate(monkeypatch, folder)


def emulate(monkeypatch, folder):
    if not _libraries:
        _libraries.append(Driver(_compile(folder)))
    driver = _libraries[0]
    monkeypatch.setattr(cuda, "driver", lambda: driver)
    monkeypatch.setattr(cuda, "context", lambda: ctypes.c_void_p(1))
    monkeypatch.setattr(cuda, "_release", driver.release)  # for what is collected after the test, too
    with cuda.Current():
        return cuda.Module(b"")


def array_at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _compile(folder):
    if not shutil.which("g++"):
        pytest.skip("neither a GPU nor g++ is here to run the kernels")
    source = runtime.kernel_source().decode()
    exports = re.findall(r'extern "C".* (\w+)\((\w+) job\)', source)
    source += "".join("\nEXPORT_KERNEL({}, {})".format(*export) for export in exports)
    library, header = str(folder / "kernels.so"), str(Path(__file__).with_name("cuda_on_host.h"))
    flags = ["-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
    flags += ["-shared", "-fPIC", "-include", header]
    subprocess.run(["g++"] + flags + ["-x", "c++", "-", "-o", library], input=source.encode(), check=True)
    return ctypes.CDLL(library)


class Driver:
    """Has each driver call as a method without the `cu` and the version."""

    def __init__(self, library):
        self._library = library
        self._handles = itertools.count(2)
        self._objects = {cuda.LEGACY_STREAM: []}
        self._recordings = {}
        self._spoilt = set()  # streams whose capture has met a call that cannot be recorded
        self._thread = threading.local()
        self._lock = threading.RLock()
        self.calls = []

    def __getattr__(self, name):
        if not name.startswith("cu"):
            raise AttributeError(name)
        method = getattr(self, re.sub(r"^cu|_v2$", "", name))

        def call(*arguments):
            if not (getattr(self._thread, "depth", 0) or name.startswith(("cuCtx", "cuGetError"))):
                return _INVALID_CONTEXT
            with self._lock:
                self.calls.append(method.__name__)
                return method(*[getattr(one, "_obj", getattr(one, "value", one)) for one in arguments]) or 0

        return call

    @property
    def live_objects(self):
        return len(self._objects)

    def release(self, function, handle):
        del self._objects[handle.value]

    def submit(self, stream, work):
        self._recordings.get(stream, self._objects[stream]).append(work)

    def _new(self, result, thing):
        result.value = next(self._handles)
        self._objects[result.value] = thing

    def _drain(self, queue, until=None):
        while queue and (until is None or until in queue):
            queue.pop(0)()

    def GetErrorString(self, code, text):
        text.value = b"invalid device context"

    def CtxPushCurrent(self, context):
        self._thread.depth = getattr(self._thread, "depth", 0) + 1

    def CtxPopCurrent(self, context):
        self._thread.depth -= 1

    def CtxGetDevice(self, result):
        result.value = 0

    def DeviceGetAttribute(self, result, attribute, device):
        result.value = 0

    def MemAlloc(self, result, size, flags=0):
        memory = np.full(size + 256, 0xCD, np.uint8)  # new memory is not zero
        result.value = memory.ctypes.data + -memory.ctypes.data % 256
        self._objects[result.value] = memory

    MemHostAlloc = MemAlloc

    def MemHostRegister(self, address, size, flags):
        if address in self._objects:
            return _ALREADY_REGISTERED
        self._objects[address] = array_at(address, (size,), np.uint8)
        return 0

    def MemHostGetDevicePointer(self, result, address, flags):
        result.value = address

    def MemcpyAsync(self, to, source, size, stream):
        if self._allocated(source):
            self.submit(stream, lambda: ctypes.memmove(to, source, size))
        else:
            data = ctypes.string_at(source, size)
            self.submit(stream, lambda: ctypes.memmove(to, data, size))

    def _allocated(self, address):
        blocks = [thing for thing in list(self._objects.values()) if isinstance(thing, np.ndarray)]
        return any(0 <= address - block.ctypes.data < block.size for block in blocks)

    def StreamCreate(self, result, flags):
        self._new(result, [])

    def StreamSynchronize(self, stream):
        if stream in self._recordings:
            self._spoilt.add(stream)
            return _CAPTURE_UNSUPPORTED
        return self._drain(self._objects[stream])

    def StreamQuery(self, stream):
        pass

    def EventCreate(self, result, flags):
        self._new(result, {})

    def EventRecord(self, event, stream):
        self._objects[event] = {"queue": self._objects[stream], "until": lambda: None}
        self.submit(stream, self._objects[event]["until"])

    def EventSynchronize(self, event):
        self._drain(**self._objects[event])

    def EventElapsedTime(self, result, start, end):
        result.value = 1

    def StreamWaitEvent(self, stream, event, flags):
        mark = self._objects[event]
        self.submit(stream, lambda: self._drain(**mark))

    def StreamBeginCapture(self, stream, mode):
        self._recordings[stream] = []

    def StreamEndCapture(self, stream, result):
        recording = self._recordings.pop(stream)
        if stream in self._spoilt:
            self._spoilt.remove(stream)
            return _CAPTURE_INVALIDATED
        return self._new(result, recording)

    def GraphInstantiate(self, result, recording, *unused):
        self._new(result, self._objects[recording])

    def GraphDestroy(self, recording):
        del self._objects[recording]

    def GraphLaunch(self, graph, stream):
        self._objects[stream].extend(self._objects[graph])

    def ModuleLoadData(self, result, image):
        self._new(result, None)

    def ModuleGetFunction(self, result, module, name):
        result.value = int.from_bytes(name[:8], "little")
        self._objects[result.value] = name.decode()

    def LaunchKernel(self, kernel, across, down, deep, threads, y, z, shared, stream, parameters, extra):
        name = self._objects[kernel]
        job = ctypes.string_at(parameters[0], getattr(self._library, name + "_job_bytes")())
        self.submit(stream, lambda: getattr(self._library, name + "_launch")(across, down, threads, job))
