"""Constants with a number for each cell, such as its corner or its stride, carried on to a map of another size."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .axes import ACROSS, CELLS, DOWN, FIXED, CannotRescale, Kinds, Scale

_STRIDES = (2, 4, 8, 16, 32, 64, 128)


class _Level(NamedTuple):
    shape: tuple[int, int, int]  # of its part of a list of cells
    kinds: Kinds


def regrown(table: np.ndarray, kinds: Kinds, size: tuple[int, int], reader: str) -> Callable[[Scale], np.ndarray]:
    """What makes the constant at any scale. At its own size, that gives back the constant itself."""
    for levels in _layouts(table.shape[kinds.index(CELLS)], size) if CELLS in kinds else [()]:

        def make(scale: Scale, levels: Sequence[_Level] = levels) -> np.ndarray:
            made = _by_level(table, kinds.index(CELLS), levels, scale) if levels else _carried_on(table, kinds, scale)
            return made.astype(table.dtype)

        if np.allclose(make(Scale(1, 1)), table, rtol=1e-6, atol=0):
            return make
    raise CannotRescale(
        f"its node {reader!r} has a number for each cell, such as a position code, that follows no grid"
    )


def _carried_on(table: np.ndarray, kinds: Kinds, scale: Scale) -> np.ndarray:
    """From the first two numbers of each row and column, in equal steps."""
    for axis, (kind, length) in enumerate(zip(kinds, scale.of(table.shape, kinds), strict=True)):
        if kind != FIXED:
            first, second = (table.take([place], axis, mode="clip").astype(float) for place in (0, 1))
            table = first + (second - first) * np.arange(length).reshape(-1, *[1] * (table.ndim - axis - 1))
    return table


def _by_level(table: np.ndarray, axis: int, levels: Sequence[_Level], scale: Scale) -> np.ndarray:
    table = np.moveaxis(table, axis, -1)
    others = table.shape[:-1]
    parts = np.split(table, np.cumsum([np.prod(level.shape) for level in levels[:-1]], dtype=int), -1)
    maps = (
        _carried_on(part.reshape(others + level.shape), (FIXED,) * len(others) + level.kinds, scale)
        for part, level in zip(parts, levels, strict=True)
    )
    return np.moveaxis(np.concatenate([each.reshape(*others, -1) for each in maps], -1), -1, axis)


def _layouts(count: int, size: tuple[int, int]) -> Iterator[list[_Level]]:
    """Each way in which the levels of a pyramid, with any number of anchors to a cell, give so many rows."""
    maps = [(size[1] // stride, size[0] // stride) for stride in _STRIDES if not (size[0] % stride or size[1] % stride)]
    for start, stop in itertools.combinations(range(len(maps) + 1), 2):
        anchors, rest = divmod(count, sum(rows * columns for rows, columns in maps[start:stop]))
        for pyramid in () if rest else (maps[start:stop], maps[start:stop][::-1]):
            yield [_Level((anchors, *cells), (FIXED, DOWN, ACROSS)) for cells in pyramid]
            yield [_Level((*cells, anchors), (DOWN, ACROSS, FIXED)) for cells in pyramid]
