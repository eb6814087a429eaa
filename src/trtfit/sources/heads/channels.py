"""Finds which channel of the last convolutions moves which column of a table, and which way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...graph.edit import static_shape
from .cells import Cells, grid_of
from .columns import Columns
from .tail import Tail

_NUDGE = 2.0
_BUDGET = 2**25  # elements of output, for one layer. Levels with too few cells for it are taken to be like the others


@dataclass(frozen=True)
class Channels:
    """A row for each channel that was tried."""

    layers: np.ndarray  # [K] its layer, among the tail's inputs
    numbers: np.ndarray  # [K] its place in that layer
    raises: np.ndarray  # [K, columns] the column rises with it
    lowers: np.ndarray  # [K, columns] the column falls as it rises
    falls: np.ndarray  # [K, columns] the column falls with it

    @property
    def moves(self) -> np.ndarray:
        return self.raises | self.lowers


def find_channels(tail: Tail, cells: Cells, parts: Sequence[Columns]) -> Channels:
    """For the parts' columns, side by side. Each cell has another channel nudged, so that one run tries many."""
    rest = np.hstack([part.of(tail.at_rest[part.value]) for part in parts])
    sizes = [(static_shape(layer) or ())[1] for layer in tail.inputs]
    grids = [grid_of(layer) for layer in tail.inputs]
    costly = {grid for grid, size in zip(grids, sizes, strict=True) if size // math.prod(grid) * rest.size > _BUDGET}
    costly.discard(max(grids, key=math.prod))
    layers: list[int] = []
    numbers: list[int] = []
    signs = []
    for index, (size, grid) in enumerate(zip(sizes, grids, strict=True)):
        if grid not in costly:
            layers += [index] * size
            numbers += range(size)
            signs.append([_responses(tail, cells, parts, rest, index, nudge) for nudge in (_NUDGE, -_NUDGE)])
    up, down = (np.concatenate(side) for side in zip(*signs, strict=True))
    return Channels(np.array(layers), np.array(numbers), up > 0, up < 0, down < 0)


def _responses(
    tail: Tail, cells: Cells, parts: Sequence[Columns], rest: np.ndarray, index: int, nudge: float
) -> np.ndarray:
    """[channels, columns]: the sign of each column's change."""
    layer = tail.inputs[index]
    shape = static_shape(layer) or ()
    size, count = shape[1], shape[2] * shape[3]
    # From the middle outward, since some models clip their boxes.
    spots = np.argsort(np.abs(np.indices(shape[2:]).T - np.array(shape[2:]) / 2).sum(axis=2).T.ravel(), kind="stable")
    rows = np.flatnonzero(cells.of_level(layer))
    turns = np.argsort(spots)[cells.places[rows, 1] * shape[3] + cells.places[rows, 0]]
    changes = np.zeros((size, rest.shape[1]))
    for first in range(0, size, count):
        channels = np.arange(first, min(first + count, size))
        data = np.zeros((size, count), np.float32)
        data[channels, spots[: len(channels)]] = nudge
        run, tried = tail.given({layer: data.reshape(shape)}), turns < len(channels)
        seen = np.hstack([part.of(run[part.value])[rows[tried]] for part in parts])
        np.add.at(changes, first + turns[tried], seen - rest[rows[tried]])
    return np.sign(changes) * (np.abs(changes) > 1e-6)
