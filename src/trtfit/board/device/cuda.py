"""CUDA's driver API through ctypes, limited to calls that CUDA 10.2 has."""

import contextlib
import ctypes
import functools
import re
import weakref
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any, Callable, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ...core.errors import Refused
from . import machine

OUT_OF_MEMORY = 2
LEGACY_STREAM = 1  # the default stream's handle
_NOT_READY = 600
_MULTIPROCESSORS, _INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 18, 75, 76
_NON_BLOCKING = 1  # a stream that does not wait for other libraries' work on the default stream
_PORTABLE_AND_MAPPED = 3
_RELAXED = 2  # a capture that neither forbids nor minds what other threads do
_NO_TIMING = 2


class Gpu(NamedTuple):
    name: str
    capability: Tuple[int, int]
    total_bytes: int
    free_bytes: int
    integrated: bool  # it shares the CPU's memory
    multiprocessors: int = 0


class CudaError(Refused):
    def __init__(self, function: str, code: int) -> None:
        text = c_char_p()
        driver().cuGetErrorString(code, byref(text))
        reason = (text.value or b"unknown error").decode()
        cure = _freeing_memory() if code == OUT_OF_MEMORY else "Run `trtfit doctor`."
        super().__init__("CUDA failed in {}: {} ({}). {}".format(function, reason, code, cure))
        self.code = code


class NoMemory(Refused):
    """TensorRT could not allocate what it needs."""

    def __init__(self, problem: str) -> None:
        super().__init__("{}. {}".format(problem, _freeing_memory()))


def lacks_memory(error: Refused) -> bool:
    return isinstance(error, NoMemory) or (isinstance(error, CudaError) and error.code == OUT_OF_MEMORY)


@functools.lru_cache(maxsize=None)
def driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def call(function: str, *arguments: Any) -> None:
    """Pointers and sizes must come as ctypes values: a bare int is passed as 32 bits."""
    code = getattr(driver(), function)(*arguments)
    if code:
        raise CudaError(function, code)


def gpu(measure_free: bool = True) -> Optional[Gpu]:
    """The first visible GPU; None without one.

    Measuring free memory opens a context for a moment, which takes time and memory. Without it, all counts as free.
    """
    try:
        device = _device()
    except (OSError, CudaError):
        return None
    name, total = ctypes.create_string_buffer(256), c_size_t()
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", byref(total), device)
    major, minor, integrated, multiprocessors = (
        _result(c_int, "cuDeviceGetAttribute", attribute, device).value
        for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _INTEGRATED, _MULTIPROCESSORS)
    )
    free = _free_bytes(device) if measure_free else total.value
    return Gpu(name.value.decode(), (major, minor), total.value, free, bool(integrated), multiprocessors)


def version() -> Tuple[int, int]:
    """The newest CUDA that the driver supports."""
    number = _result(c_int, "cuDriverGetVersion").value
    return number // 1000, number % 1000 // 10


@functools.lru_cache(maxsize=None)
def context() -> c_void_p:
    """The GPU's primary context, which TensorRT and PyTorch use too."""
    return _result(c_void_p, "cuDevicePrimaryCtxRetain", _device())


class Current:
    """Makes the context this thread's for a `with` block, which all that follows in this module needs."""

    def __enter__(self) -> None:
        call("cuCtxPushCurrent_v2", context())

    def __exit__(self, *_: Any) -> None:
        driver().cuCtxPopCurrent_v2(byref(c_void_p()))


def integrated() -> bool:
    """Whether the GPU shares the host's memory, as a Jetson's does."""
    return bool(_result(c_int, "cuDeviceGetAttribute", _INTEGRATED, _result(c_int, "cuCtxGetDevice")).value)


def usable() -> bool:
    """False once a kernel has faulted, after which every call in this process fails."""
    return driver().cuStreamQuery(c_void_p(LEGACY_STREAM)) in (0, _NOT_READY)


class _Owned:
    """A driver object that is released with its last reference."""

    def _own(self, handle: c_void_p, release: str) -> None:
        self.handle = handle
        weakref.finalize(self, _release, release, handle).atexit = False


class DeviceMemory(_Owned):
    def __init__(self, size: int) -> None:
        self._own(_result(c_void_p, "cuMemAlloc_v2", c_size_t(max(size, 1))), "cuMemFree_v2")
        self.size = size
        self.address = self.handle.value or 0


class PinnedMemory(_Owned):
    """Host memory that the GPU reaches directly, at `address`. `np.asarray` gives its bytes, and keeps it alive."""

    def __init__(self, size: int) -> None:
        self._own(_result(c_void_p, "cuMemHostAlloc", c_size_t(max(size, 1)), _PORTABLE_AND_MAPPED), "cuMemFreeHost")
        self._map(size)

    def _map(self, size: int) -> None:
        self.size = size
        self.host_address = self.handle.value or 0
        self.address: int = _result(c_void_p, "cuMemHostGetDevicePointer_v2", self.handle, 0).value
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (self.handle.value, False),
        }


class PinnedInPlace(PinnedMemory):
    """The memory of a contiguous array, pinned for as long as this lives. A Nano and a TX2 raise `CudaError`."""

    def __init__(self, array: np.ndarray) -> None:
        address = c_void_p(array.ctypes.data)
        call("cuMemHostRegister_v2", address, c_size_t(array.nbytes), _PORTABLE_AND_MAPPED)
        self._own(address, "cuMemHostUnregister")
        self._array = array
        self._map(array.nbytes)


class Event(_Owned):
    def __init__(self, timed: bool = False) -> None:
        self._own(_result(c_void_p, "cuEventCreate", 0 if timed else _NO_TIMING), "cuEventDestroy_v2")

    def record(self, stream: c_void_p) -> None:
        call("cuEventRecord", self.handle, stream)

    def wait(self) -> None:
        call("cuEventSynchronize", self.handle)

    def seconds_since(self, earlier: "Event") -> float:
        return float(_result(c_float, "cuEventElapsedTime", earlier.handle, self.handle).value) / 1000


class Graph(_Owned):
    """Recorded work that one call replays."""

    def __init__(self, recording: c_void_p) -> None:
        if hasattr(driver(), "cuGraphInstantiateWithFlags"):  # from 11.4
            handle = _result(c_void_p, "cuGraphInstantiateWithFlags", recording, ctypes.c_ulonglong(0))
        else:
            handle = _result(c_void_p, "cuGraphInstantiate", recording, None, None, c_size_t(0))
        self._own(handle, "cuGraphExecDestroy")


class Module(_Owned):
    def __init__(self, image: bytes) -> None:
        self._own(_result(c_void_p, "cuModuleLoadData", image), "cuModuleUnload")

    def kernel(self, name: str) -> c_void_p:
        """It lasts only as long as this module, so keep a reference to that."""
        return _result(c_void_p, "cuModuleGetFunction", self.handle, name.encode())


class Stream(_Owned):
    def __init__(self) -> None:
        self._own(_result(c_void_p, "cuStreamCreate", _NON_BLOCKING), "cuStreamDestroy_v2")
        self.address = self.handle.value or 0

    def wait(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def follow(self, other: int, event: Event) -> None:
        """Holds later work back until the stream `other` has done what it was given so far."""
        event.record(c_void_p(other))
        call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def copy(self, to: int, source: int, size: int) -> None:
        """Between any two kinds of memory. Ordinary host memory is read before this returns."""
        if size:
            call("cuMemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), self.handle)

    def upload(self, to: int, array: np.ndarray) -> None:
        array = np.ascontiguousarray(array)
        self.copy(to, array.ctypes.data, array.nbytes)

    def download(self, source: int, shape: Sequence[int], dtype: Any) -> np.ndarray:
        array = np.empty(shape, dtype)
        self.copy(array.ctypes.data, source, array.nbytes)
        self.wait()
        return array

    def launch(self, kernel: c_void_p, blocks: Tuple[int, int, int], threads: int, job: ctypes.Structure) -> None:
        """Runs a kernel whose one parameter is the structure `job`."""
        parameters = (c_void_p * 1)(ctypes.addressof(job))
        call("cuLaunchKernel", kernel, *map(c_uint, blocks), threads, 1, 1, 0, self.handle, parameters, None)

    def replay(self, graph: Graph) -> None:
        call("cuGraphLaunch", graph.handle, self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Optional[Graph]:
        """Records what `enqueue` gives this stream, without running it.

        None if that cannot be recorded. Whatever happens, the stream is left ready for ordinary work.
        """
        recording = c_void_p()
        try:
            call("cuStreamBeginCapture_v2", self.handle, _RELAXED)
            try:
                enqueue()
            finally:
                spoilt = driver().cuStreamEndCapture(self.handle, byref(recording))
            if not spoilt:
                return Graph(recording)
        except (Refused, RuntimeError):  # TensorRT's bindings raise the second
            pass
        finally:
            if recording:
                driver().cuGraphDestroy(recording)
        _clear_last_error()
        return None


def _clear_last_error() -> None:
    """CUDA's runtime library keeps a failure until it is asked, and would blame the next kernel that checks."""
    maps = machine.read(machine.ROOT / "proc/self/maps")
    for path in set(re.findall(r"(?m)/.*/libcudart[-\w]*\.so[.0-9]*$", maps)):
        with contextlib.suppress(OSError, AttributeError, UnicodeError):
            ctypes.CDLL(path).cudaGetLastError()


def _freeing_memory() -> str:
    return " ".join(filter(None, ["Close other programs, or use a smaller batch.", machine.page_cache_advice()]))


def _result(kind: Any, function: str, *arguments: Any) -> Any:
    """Calls a function whose first parameter receives its result."""
    result = kind()
    call(function, byref(result), *arguments)
    return result


def _device() -> c_int:
    call("cuInit", 0)
    return _result(c_int, "cuDeviceGet", 0)


def _free_bytes(device: c_int) -> int:
    try:
        opened = _result(c_void_p, "cuDevicePrimaryCtxRetain", device)
    except CudaError:  # too full even for a context
        return 0
    free = c_size_t()
    call("cuCtxPushCurrent_v2", opened)
    driver().cuMemGetInfo_v2(byref(free), byref(c_size_t()))
    call("cuCtxPopCurrent_v2", byref(c_void_p()))
    call("cuDevicePrimaryCtxRelease", device)
    return free.value


def _release(function: str, handle: c_void_p) -> None:
    if not driver().cuCtxPushCurrent_v2(context()):  # it fails in a forked child, which owns nothing
        getattr(driver(), function)(handle)
        driver().cuCtxPopCurrent_v2(byref(c_void_p()))
