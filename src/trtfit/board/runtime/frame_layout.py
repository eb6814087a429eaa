"""Finds the memory behind a view of a frame, so that it is copied row by row.

NumPy copies a view such as `bgrx[..., 2::-1]` byte by byte, which takes dozens of times as long. In pinned memory,
which a Nano's or a TX2's CPU does not cache, each of those bytes is a trip to the memory too.
"""

import contextlib
from typing import NamedTuple, Optional, Tuple

import numpy as np


class Layout(NamedTuple):
    pixels: np.ndarray  # [height, width, bytes of a pixel], or [height, width] for grey, in the order of the memory
    red: int  # the offset of the view's first byte in a row of them
    pixel_stride: int
    channel_stride: int

    def strides_in(self, copy: np.ndarray) -> Tuple[int, int, int]:
        """The view's strides in a contiguous copy of some or all rows."""
        return copy.size // len(copy), self.pixel_stride, self.channel_stride


def layout_of(frame: np.ndarray) -> Layout:
    """`frame` is RGB [height, width, 3], with any strides."""
    _, across, through = frame.strides
    pixels = frame[:, ::-1] if across < 0 else frame
    if through == 0:
        pixels, size, red, step = pixels[..., 0], 1, 0, 0
    else:
        pixels, size, red, step = (pixels[..., ::-1], 3, 2, -1) if through < 0 else (pixels, 3, 0, 1)
        padded = _with_fourth_byte(pixels) if pixels.strides[1:] == (4, 1) else None
        if padded:
            pixels, size, red = padded[0], 4, red + padded[1]
    if across < 0:
        return Layout(pixels, red + (frame.shape[1] - 1) * size, -size, step)
    return Layout(pixels, red, size, step)


def _with_fourth_byte(pixels: np.ndarray) -> Optional[Tuple[np.ndarray, int]]:
    """The whole pixels, and where in them the colours begin. None if the fourth bytes may not be read."""
    owner = pixels
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    offset = pixels.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
    for lead in (0, 1):
        with contextlib.suppress(ValueError, TypeError, BufferError):  # NumPy holds the view to the owner's bounds
            if offset >= lead:
                return np.ndarray(pixels.shape[:2] + (4,), np.uint8, owner, offset - lead, pixels.strides), lead
    return None
