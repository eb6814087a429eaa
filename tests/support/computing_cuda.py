"""Importing this gives a process the emulated GPU as its CUDA driver, and no NVRTC. It goes with computing_tensorrt."""

import ctypes
import functools


class _Library(ctypes.CDLL):
    def __new__(cls, name, *others, **options):
        if "nvrtc" in str(name) or "nvidia-ml" in str(name):
            raise OSError("not on this board")
        return _driver() if name == "libcuda.so.1" else super().__new__(cls)


def _giving(value):
    def call(self, result, *_):
        getattr(result, "_obj", result).value = value
        return 0

    return call


@functools.lru_cache(maxsize=None)  # noqa: UP033 - Python 3.6
def _driver():
    from support.emulated_gpu import Driver

    class WholeDriver(Driver):
        cuDeviceGet, cuDevicePrimaryCtxRetain, cuDeviceGetName = _giving(0), _giving(1), _giving(b"Emulated GPU")
        cuDeviceTotalMem_v2 = cuMemGetInfo_v2 = _giving(8 << 30)
        cuDriverGetVersion = _giving(11040)
        cuInit = cuDevicePrimaryCtxRelease = cuMemFree_v2 = cuStreamDestroy_v2 = lambda *_: 0

        def cuDeviceGetAttribute(self, result, attribute, device):
            return _giving({75: 7, 76: 5}.get(attribute, 0))(self, result)  # compute capability 7.5

    return WholeDriver(None)


ctypes.CDLL = _Library
