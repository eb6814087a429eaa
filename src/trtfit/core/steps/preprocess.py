"""Resizing in NumPy: the fallback without NVRTC, and the reference for the GPU kernel."""

from typing import List, NamedTuple, Sequence, Tuple

import numpy as np

from ..spec import InputSpec

CUBIC_A = -0.75  # TensorFlow's legacy kernel, and OpenCV's


class Placement(NamedTuple):
    """Where the resized picture lies in the network's input, in its pixels."""

    left: int
    top: int
    width: int
    height: int


def place(spec: InputSpec, width: int, height: int) -> Placement:
    if spec.fit == "stretch":
        return Placement(0, 0, spec.width, spec.height)
    ratio = _ratio(spec, width, height)
    new_width, new_height = (
        max(1, int(side) if spec.truncate else round(side)) for side in (width * ratio, height * ratio)
    )
    if spec.fit == "corner":
        return Placement(0, 0, new_width, new_height)
    return Placement((spec.width - new_width) // 2, (spec.height - new_height) // 2, new_width, new_height)


def steps(spec: InputSpec, width: int, height: int) -> Tuple[float, float]:
    """The picture's pixels for each of the input's, across and down, by which boxes go back."""
    if spec.truncate and spec.fit != "stretch":
        step = 1 / _ratio(spec, width, height)
        return step, step
    placed = place(spec, width, height)
    return width / placed.width, height / placed.height


def window(spec: InputSpec, width: int, height: int) -> Tuple[float, float, float, float]:
    """The box that a picture of this size fills, in fractions of the network's input."""
    (left, top, _, _), (across, down) = place(spec, width, height), steps(spec, width, height)
    right, bottom = left + width / across, top + height / down
    return left / spec.width, top / spec.height, right / spec.width, bottom / spec.height


def into_window(shown: Sequence[float], boxes: np.ndarray) -> np.ndarray:
    """Boxes in fractions of the picture, as fractions of the input in which the picture fills the `window`."""
    left, top, right, bottom = shown
    return boxes * ([right - left, bottom - top] * 2) + [left, top] * 2


def prepare(spec: InputSpec, picture: np.ndarray) -> np.ndarray:
    """An RGB picture [h, w, 3] as the emitted graph takes it: float32 [3, height, width], RGB, 0..255."""
    left, top, width, height = place(spec, picture.shape[1], picture.shape[0])
    pixels = picture
    for axis in (1, 0) if spec.antialias else (0, 1):  # Pillow goes across first, and rounds in between
        pixels = _blend(pixels, axis, taps(spec, picture.shape[axis], (height, width)[axis]))
        if spec.whole_pixels and (spec.antialias or axis == 1):
            pixels = np.clip(np.floor(pixels + 0.5), 0, 255)
    planes = np.empty((3, spec.height, spec.width), np.float32)
    planes[:] = np.reshape(spec.fill, (3, 1, 1))
    planes[:, top : top + height, left : left + width] = pixels.transpose(2, 0, 1)
    return planes


def normalise(spec: InputSpec, planes: np.ndarray) -> np.ndarray:
    """What the source network takes, from `prepare`'s result."""
    ordered = planes[::-1] if spec.channels == "bgr" else planes
    return (ordered * np.reshape(spec.scale, (3, 1, 1)) + np.reshape(spec.offset, (3, 1, 1))).astype(np.float32)


def to_picture(spec: InputSpec, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Boxes [n, 4] in fractions of the network's input, as pixels of the picture, clipped to it."""
    return np.clip(to_pixels(spec, boxes, width, height), 0, [width, height] * 2)


def to_pixels(spec: InputSpec, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Like `to_picture`, but not clipped."""
    placed = place(spec, width, height)
    return (boxes * ([spec.width, spec.height] * 2) - [placed.left, placed.top] * 2) * (steps(spec, width, height) * 2)


def taps(spec: InputSpec, size: int, new_size: int) -> List[Tuple[np.ndarray, np.ndarray]]:
    """Along one axis, the source pixels of each new pixel and their weights."""
    if spec.antialias:
        return _wide_taps(size, new_size)
    # In float32 like the frameworks, since a last-bit difference picks another pixel in nearest mode.
    index, half = np.arange(new_size, dtype=np.float32), np.float32(0.5)
    if spec.sampling == "align_corners":
        position = index * (np.float32(size - 1) / np.float32(max(new_size - 1, 1)))
    else:
        step = np.float32(size) / np.float32(new_size)
        position = (index + half) * step - half if spec.sampling == "half_pixel" else index * step
    if spec.interpolation == "nearest":
        position = np.floor(position if spec.sampling == "asymmetric" else position + half)
    first = np.floor(position)
    rest = position - first
    if spec.interpolation == "bicubic":
        weights = {step: _cubic(np.abs(rest - step)) for step in (-1, 0, 1, 2)}
    else:
        weights = {0: 1 - rest, 1: rest}
    return [(np.clip(first.astype(int) + step, 0, size - 1), weight) for step, weight in weights.items()]


def _ratio(spec: InputSpec, width: int, height: int) -> float:
    return min(spec.width / width, spec.height / height)


def _blend(pixels: np.ndarray, axis: int, sources: List[Tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    if axis == 0:
        return np.asarray(sum(pixels[at] * weight[:, None, None] for at, weight in sources))
    return np.asarray(sum(pixels[:, at] * weight[:, None] for at, weight in sources))


def _wide_taps(size: int, new_size: int) -> List[Tuple[np.ndarray, np.ndarray]]:
    """A triangle as wide as two new pixels, or two old ones, less what lies outside the picture."""
    step, half = np.float32(size) / np.float32(new_size), np.float32(0.5)
    reach, centres = max(step, np.float32(1)), (np.arange(new_size, dtype=np.float32) + half) * step - half
    first = np.maximum(np.ceil(centres - reach), 0)
    places = [first + np.float32(tap) for tap in range(int(2 * reach) + 1)]
    weights = [np.maximum(1 - np.abs(at - centres) / reach, 0) * (at < size) for at in places]
    total = sum(weights)
    return [(np.minimum(at, size - 1).astype(int), weight / total) for at, weight in zip(places, weights)]


def _cubic(x: np.ndarray) -> np.ndarray:
    near = ((CUBIC_A + 2) * x - (CUBIC_A + 3)) * x * x + 1
    return np.where(x <= 1, near, CUBIC_A * (((x - 5) * x + 8) * x - 4)).astype(np.float32)
