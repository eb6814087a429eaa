"""Takes a picture in any form that callers have it: a path, a Pillow image, an array, or an array on the GPU."""

import ctypes
import functools
import os
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ...core.errors import BadInput
from ...core.pictures import from_pillow, read_picture
from ..device import cuda
from .frame_layout import layout_of

_DLPACK_CUDA, _DLPACK_UINT8 = 2, (1, 8, 1)
_UINT8 = np.dtype(np.uint8)
_Sizes = Tuple[int, ...]


class GpuFrame(NamedTuple):
    address: int
    shape: Tuple[int, ...]
    strides: Tuple[int, ...]
    stream: Optional[int]  # may still be writing the pixels
    owner: Any  # keeps the memory alive


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def on_gpu(picture: Any) -> bool:
    if isinstance(picture, np.ndarray):
        return False
    if hasattr(picture, "__dlpack_device__"):
        return bool(picture.__dlpack_device__()[0] == _DLPACK_CUDA)
    return hasattr(picture, "__cuda_array_interface__")


def host_frame(picture: Any) -> np.ndarray:
    """RGB uint8 [h, w, 3], with any strides. Grey and RGBA pictures come back as views."""
    if type(picture) is not np.ndarray:
        picture = _as_array(picture)
    shape = picture.shape
    if len(shape) == 3 and shape[2] == 3 and picture.dtype is _UINT8 and picture.size:
        return picture
    _check(shape, picture.dtype.name)
    _check_order(shape, picture.strides)
    planes = picture.reshape(shape[0], shape[1], -1)[..., :3]
    return np.broadcast_to(planes, (shape[0], shape[1], 3))


def snapshot(picture: Any) -> Any:
    """A copy of an array in host memory, which its owner may be about to overwrite."""
    if not isinstance(picture, np.ndarray):
        return picture
    frame = host_frame(picture)
    layout = layout_of(frame)
    copy = layout.pixels.copy()
    return np.ndarray(frame.shape, np.uint8, copy, layout.red, layout.strides_in(copy))


def gpu_frame(picture: Any, stream: int) -> GpuFrame:
    """Where a picture lies on the GPU, for reading on `stream`."""
    if hasattr(picture, "__dlpack__"):  # the better of the two: its owner knows which stream is writing
        capsule = picture.__dlpack__(stream=stream)
        tensor = _open_capsule(capsule, b"dltensor").contents
        if tensor.device_id:
            raise BadInput(
                "the picture is on GPU {}, and trtfit runs on GPU 0. Choose its GPU with CUDA_VISIBLE_DEVICES.".format(
                    tensor.device_id
                )
            )
        kind = "u1" if (tensor.code, tensor.bits, tensor.lanes) == _DLPACK_UINT8 else None
        strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else ()
        shape, strides = _as_rgb(tuple(tensor.shape[: tensor.ndim]), strides, kind)
        return GpuFrame(tensor.data + tensor.byte_offset, shape, strides, None, capsule)
    interface = picture.__cuda_array_interface__
    shape, strides = _as_rgb(tuple(interface["shape"]), tuple(interface.get("strides") or ()), interface["typestr"])
    return GpuFrame(interface["data"][0], shape, strides, interface.get("stream", cuda.LEGACY_STREAM), picture)


def extent(shape: Sequence[int], strides: Sequence[int]) -> Tuple[int, int]:
    """The offset of a frame's lowest byte from its first pixel, and how many bytes it spans."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


@functools.lru_cache(maxsize=64)  # a camera's frames differ only in their addresses
def _as_rgb(shape: _Sizes, strides: _Sizes, kind: Optional[str]) -> Tuple[_Sizes, _Sizes]:
    """The shape and strides of a view with three channels."""
    _check(shape, np.dtype(kind).name if kind else "another type")
    channels = shape[2] if len(shape) == 3 else 1
    strides = strides or (shape[1] * channels, channels, 1)
    _check_order(shape, strides)
    return (shape[0], shape[1], 3), (strides[0], strides[1], strides[2] if channels > 1 else 0)


def _as_array(picture: Any) -> np.ndarray:
    if isinstance(picture, (str, os.PathLike)):
        return read_picture(Path(picture))
    if hasattr(picture, "getbands"):  # Pillow's
        return from_pillow(picture)
    if on_gpu(picture):
        with cuda.Current():
            stream = cuda.Stream()
            frame = gpu_frame(picture, stream.address)
            if frame.stream:
                stream.follow(frame.stream, cuda.Event())
            lowest, size = extent(frame.shape, frame.strides)
            pixels = stream.download(frame.address + lowest, (size,), np.uint8)
        return np.ndarray(frame.shape, np.uint8, pixels.data, -lowest, frame.strides)
    if not (hasattr(picture, "__array__") or hasattr(picture, "__array_interface__")):
        cure = " For several pictures, call `batch`." if isinstance(picture, (list, tuple)) else ""
        raise BadInput(
            "a picture is a path, a Pillow image or a uint8 array, not {}.{}".format(type(picture).__name__, cure)
        )
    return np.asarray(picture)


def _check(shape: Sequence[int], dtype: str) -> None:
    if dtype != "uint8" or len(shape) not in (2, 3) or tuple(shape[2:]) not in ((), (1,), (3,), (4,)) or 0 in shape:
        raise BadInput(
            "a picture must be uint8 of shape [height, width, 3], in RGB order; this is {} of shape {}.".format(
                dtype, list(shape)
            )
        )


def _check_order(shape: Sequence[int], strides: Sequence[int]) -> None:
    """`frame[..., ::-1]` is the way to pass BGR, but of BGRx it would make the fourth byte red."""
    if len(shape) == 3 and shape[2] == 4 and strides[2] < 0:
        raise BadInput(
            "this picture's four channels are reversed, so the unused one would be read as red. "
            "Pass a BGRx or BGRA frame as `frame[..., 2::-1]`."
        )
