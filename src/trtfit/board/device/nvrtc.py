"""Compiles CUDA source with NVRTC, which JetPack has, and keeps the result so that it is compiled once."""

import contextlib
import ctypes
import functools
import glob
import hashlib
import os
import re
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Iterator, Optional, Tuple

from ...core.errors import Refused
from ...core.facts.jetson import dotted
from . import cuda

_SONAMES = ("13", "12", "11.2", "11.1", "11.0", "10.2")
_OPTIONS = ("--std=c++11", "--fmad=false")  # a fused multiply-add would round differently from NumPy
_DIGEST_BYTES = 32


class Compiler:
    def __init__(self, path: str) -> None:
        self.path = path
        self._library: Any = ctypes.CDLL(path)
        major, minor = c_int(), c_int()
        self._library.nvrtcVersion(byref(major), byref(minor))
        self.version = major.value, minor.value

    def unfit(self, capability: Optional[Tuple[int, int]], driver: Optional[Tuple[int, int]]) -> Optional[str]:
        """Why its code would be of no use with that GPU and driver, as far as that is known without compiling."""
        known = self._architectures()
        wanted = capability and 10 * capability[0] + capability[1]
        if wanted and min(known, default=0) > wanted:
            return "it has dropped compute capability {}".format(dotted(capability or ()))
        only_ptx = wanted and (wanted not in known or not hasattr(self._library, "nvrtcGetCUBIN"))
        if driver and (self.version[0] > driver[0] or (only_ptx and self.version > driver)):
            return "it is newer than the driver, which has CUDA {}".format(dotted(driver))
        return None

    def compile(self, source: bytes, capability: Tuple[int, int]) -> bytes:
        """Machine code where this NVRTC can make it for that GPU; else PTX, which the driver finishes."""
        self._load_builtins()
        wanted = 10 * capability[0] + capability[1]
        usable = sorted(known for known in self._architectures() if known <= wanted) or [wanted]
        try:
            return self._compile(source, usable[-1], usable[-1] == wanted and hasattr(self._library, "nvrtcGetCUBIN"))
        except Refused:
            for lower in usable[-2:-1]:  # some builds of 10.2 lack the Jetsons' own architectures
                with contextlib.suppress(Refused):
                    return self._compile(source, lower, False)
            raise

    def _compile(self, source: bytes, architecture: int, native: bool) -> bytes:
        target = "--gpu-architecture={}_{}".format("sm" if native else "compute", architecture)
        options = [option.encode() for option in (target,) + _OPTIONS]
        program = c_void_p()
        self._library.nvrtcCreateProgram(byref(program), source, b"trtfit.cu", 0, None, None)
        try:
            with _keeping_locale():
                failed = self._library.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*options))
            if failed:
                log = self._read(program, "ProgramLog").decode(errors="replace").strip("\0\n ")
                raise Refused("NVRTC {}.{} failed: {}".format(*self.version, log))
            return self._read(program, "CUBIN" if native else "PTX")
        finally:
            self._library.nvrtcDestroyProgram(byref(program))

    def _architectures(self) -> Tuple[int, ...]:
        if not hasattr(self._library, "nvrtcGetSupportedArchs"):  # before 11.2
            return (50, 52, 53, 60, 61, 62, 70, 72, 75)
        count = c_int()
        self._library.nvrtcGetNumSupportedArchs(byref(count))
        known = (c_int * count.value)()
        self._library.nvrtcGetSupportedArchs(known)
        return tuple(known)

    def _load_builtins(self) -> None:
        """NVRTC opens this library by name, so it would miss one that lies off the loader's path."""
        path = os.path.join(os.path.dirname(self.path), "libnvrtc-builtins.so.{}.{}".format(*self.version))
        with contextlib.suppress(OSError):
            ctypes.CDLL(path)

    def _read(self, program: c_void_p, what: str) -> bytes:
        size = c_size_t()
        getattr(self._library, "nvrtcGet{}Size".format(what))(program, byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(self._library, "nvrtcGet" + what)(program, data)
        return data.raw


@functools.lru_cache(maxsize=None)
def find() -> Optional[Compiler]:
    """An NVRTC that can compile for this machine's GPU and driver; without those, any."""
    return next((compiler for compiler, unfit in installed() if not unfit), None)


def installed() -> Iterator[Tuple[Compiler, Optional[str]]]:
    """Each NVRTC, and why it is of no use here."""
    capability = driver = None
    with contextlib.suppress(OSError, Refused):
        driver, gpu = cuda.version(), cuda.gpu(measure_free=False)
        capability = gpu.capability if gpu else None
    for path in _candidates():
        try:
            compiler = Compiler(path)
        except OSError:
            continue
        yield compiler, compiler.unfit(capability, driver)


def load_module(source: bytes, capability: Tuple[int, int], cache: Optional[Path]) -> cuda.Module:
    """The compiled source, from the folder `cache` if it is there. Raises `Refused` if it cannot be had."""
    key = hashlib.sha256(source + repr((_OPTIONS, capability, cuda.version())).encode()).hexdigest()
    path = cache / "kernels-{}.bin".format(key[:16]) if cache else None
    if path:
        with contextlib.suppress(OSError, cuda.CudaError):
            stored = path.read_bytes()
            digest, image = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(image).digest() == digest:
                return cuda.Module(image)
    compiler = find()
    if compiler is None:
        raise Refused("no NVRTC for this GPU is installed")
    image = compiler.compile(source, capability)
    module = cuda.Module(image)
    if path:
        # The digest makes a half-written file harmless, and a read-only folder only costs time.
        with contextlib.suppress(OSError):
            path.write_bytes(hashlib.sha256(image).digest() + image)
    return module


@contextlib.contextmanager
def _keeping_locale() -> Iterator[None]:
    """NVRTC 11 leaves the thread in the C locale, after which the caller's `open` reads text as ASCII."""
    use_locale = ctypes.CDLL(None).uselocale
    use_locale.argtypes, use_locale.restype = (c_void_p,), c_void_p
    before = use_locale(None)
    try:
        yield
    finally:
        use_locale(before)


def _candidates() -> Iterator[str]:
    for soname in _SONAMES:
        yield "libnvrtc.so." + soname
    roots = [glob.escape(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    folders = [root + "/lib*" for root in roots + ["/usr/local/cuda", "/usr/local/cuda-*", glob.escape(sys.prefix)]]
    folders += [glob.escape(entry) + "/nvidia/*/lib" for entry in sys.path if entry]  # NVIDIA's wheels
    for folder in folders:
        yield from (path for path in sorted(glob.glob(folder + "/libnvrtc.so.*")) if re.search(r"\.so[.\d]+$", path))
