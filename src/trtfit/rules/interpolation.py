"""Which input elements each output element of a Resize is made of, along one axis."""

from typing import NamedTuple

import numpy as np

from .cannot import Cannot

MAX_TAPS = 64


class Method(NamedTuple):
    mode: str  # nearest, linear or cubic
    coordinates: str
    rounding: str = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False


class Axis(NamedTuple):
    old: int
    new: int
    scale: float
    region: tuple[float, float] = (0.0, 1.0)


def positions(axis: Axis, coordinates: str) -> np.ndarray:
    """Where each output element lies in the input. In float32, since runtimes round their ties so."""
    old, new, scale, start, end = map(np.float32, (axis.old, axis.new, axis.scale, *axis.region))
    one, half, index = np.float32(1), np.float32(0.5), np.arange(axis.new, dtype=np.float32)
    if coordinates == "asymmetric":
        return index / scale
    if coordinates == "tf_half_pixel_for_nn":
        return (index + half) / scale
    if coordinates == "tf_crop_and_resize":
        if axis.new == 1:
            return index + half * (start + end) * (old - one)
        return start * (old - one) + index * (end - start) * (old - one) / (new - one)
    if axis.new == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
        return index
    if coordinates == "align_corners":
        return index * (old - one) / (new - one)
    if coordinates == "half_pixel_symmetric":
        return old * half * (one - new / (scale * old)) + (index + half) / scale - half
    if coordinates in ("half_pixel", "pytorch_half_pixel"):
        return (index + half) / scale - half
    raise Cannot(f"ONNX defines no coordinate mode '{coordinates}'")


def taps(axis: Axis, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """Input indices and their weights, each [taps, new]."""
    at = positions(axis, method.coordinates).astype(np.float64)
    if method.mode == "nearest":
        indices = _round(at, method.rounding)[None]
        weights = np.ones(indices.shape)
    else:
        stretch = min(axis.scale, 1.0) if method.antialias else 1.0
        reach = int(np.ceil((2 if method.mode == "cubic" else 1) / stretch))
        if 2 * reach > MAX_TAPS:
            raise Cannot(f"each output element is made of more than {MAX_TAPS} inputs along one axis")
        indices = np.floor(at) + np.arange(1 - reach, reach + 1)[:, None]
        weights = _kernel(np.abs(indices - at) * stretch, method)
        if method.exclude_outside:
            weights = weights * ((indices >= 0) & (indices < axis.old))
        total = weights.sum(axis=0)
        weights = weights / np.where(total == 0, 1, total)
    needed = weights.any(axis=1)
    return np.clip(indices[needed], 0, axis.old - 1).astype(np.int64), weights[needed]


def _round(at: np.ndarray, rounding: str) -> np.ndarray:
    if rounding in ("floor", "ceil"):
        return np.floor(at) if rounding == "floor" else np.ceil(at)
    return np.floor(at + 0.5) if rounding == "round_prefer_ceil" else np.ceil(at - 0.5)


def _kernel(distance: np.ndarray, method: Method) -> np.ndarray:
    if method.mode != "cubic":
        return np.maximum(1 - distance, 0)
    a = method.cubic_a
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
