"""Inputs for a model of unknown purpose: pictures where it seems to take them, and noise."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir
from PIL import Image

Tensors = dict[str, np.ndarray]
Maker = Callable[[int, int], Tensors]  # from the number of the attempt, and the place in the batch

# Ranges of floats and of integers: like normalised pictures and safe indices; then signed and wide.
_RANGES = (((0.0, 1.0), (0, 2)), ((-4.0, 4.0), (-3, 8)), ((0.0, 255.0), (1, 4)))
_PIXEL_RANGES = ((0.0, 1.0), (-2.1, 2.5), (0.0, 255.0))  # the model does not say which it takes
_SMALLEST_SIDE = 16


class Stimuli:
    def __init__(self, model: ir.Model, shapes: Mapping[str, tuple[int, ...]], pictures: Sequence[np.ndarray]) -> None:
        self._types = {value.name or "": value.dtype or ir.DataType.FLOAT for value in model.graph.inputs}
        self._shapes, self._random = shapes, np.random.default_rng(0)
        self._axes = {name: axis for name in self._types if (axis := self._channel_axis(name)) is not None}
        self._pictures = pictures if self._axes else ()

    @property
    def takes_pictures(self) -> bool:
        return bool(self._axes)

    @property
    def description(self) -> str:
        count = len(self._pictures)
        return f"{count} picture{'s' * (count > 1)} on several scales, and noise" if count else "noise"

    def kinds(self) -> list[Maker]:
        """Pictures first. Each is tried on every scale."""
        numbers = range(len(self._pictures))
        scales = (
            _PIXEL_RANGES if any(self._types[name].is_floating_point() for name in self._axes) else _PIXEL_RANGES[2:]
        )
        shown = [functools.partial(self._with_picture, number, scale) for scale in scales for number in numbers]
        return [*shown, *(functools.partial(self._noise, ranges) for ranges in _RANGES)]

    def _channel_axis(self, name: str) -> int | None:
        """Counted from the end, if the input is shaped like one or more grey or colour pictures."""
        shape, dtype = self._shapes[name], self._types[name]
        if len(shape) not in (3, 4) or not (dtype.is_floating_point() or dtype == ir.DataType.UINT8):
            return None
        layouts = ((-3, shape[-2:]), (-1, shape[-3:-1]))
        colours = (1, 3) if len(shape) == 4 else (3,)
        return next((axis for axis, sides in layouts if shape[axis] in colours and min(sides) >= _SMALLEST_SIDE), None)

    def _with_picture(self, number: int, scale: tuple[float, float], attempt: int, place: int) -> Tensors:
        feeds = self._noise(_RANGES[2], attempt, place)
        for name, axis in self._axes.items():
            shape = self._shapes[name]
            height, width = shape[-2:] if axis == -3 else shape[-3:-1]
            count = math.prod(shape[:-3])
            # Moved for each further attempt and place, so that no two are alike.
            turns = [(attempt * 7 + place) * count + item for item in range(count)]
            pixels = np.stack([np.roll(self._sized(number, width, height, shape[axis]), 5 * turn, 1) for turn in turns])
            low, high = scale if self._types[name].is_floating_point() else (0, 255)
            data = (pixels.transpose(0, 3, 1, 2) if axis == -3 else pixels) * ((high - low) / 255) + low
            feeds[name] = data.reshape(shape).astype(self._types[name].numpy())
        return feeds

    def _sized(self, number: int, width: int, height: int, channels: int) -> np.ndarray:
        image = Image.fromarray(self._pictures[number]).resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image.convert("RGB" if channels == 3 else "L")).reshape(height, width, channels)

    def _noise(self, ranges: tuple[tuple[float, float], tuple[int, int]], attempt: int, place: int) -> Tensors:
        feeds = {}
        for name, dtype in self._types.items():
            if dtype.is_floating_point():
                data: np.ndarray = self._random.uniform(*ranges[0], self._shapes[name]).astype(np.float32)
            else:
                low, high = {ir.DataType.BOOL: (0, 2), ir.DataType.UINT8: (0, 256)}.get(dtype, ranges[1])
                data = self._random.integers(low, high, self._shapes[name])
            feeds[name] = np.asarray(data).astype(dtype.numpy())
        return feeds
