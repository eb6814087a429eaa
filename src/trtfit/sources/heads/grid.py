"""Reads a head's box coding from the boxes that it gives at rest, each of which must lie in its own cell."""

import itertools
from dataclasses import dataclass

import numpy as np

from .cells import Cells

_MAX_SIZES = 64  # SSD, with the most, has 36
_OFF = 0.07  # of a cell


@dataclass(frozen=True)
class Grid:
    """How boxes that lie in rows of cells over the whole input are written."""

    corners: bool  # x1, y1, x2, y2; else centre and size
    pixels: bool  # else fractions of the input
    from_middle: bool  # boxes are measured from the middle of their cell, not from its corner

    def centres_and_sizes(self, boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """In fractions of the input."""
        first, second = np.split(boxes / (size * 2 if self.pixels else 1), 2, axis=1)
        return ((first + second) / 2, second - first) if self.corners else (first, second)


def find_grid(boxes: np.ndarray, cells: Cells, size: tuple[int, int]) -> Grid | None:
    """The one coding under which `boxes` [N, 4] are their cells' anchors."""
    grids = [Grid(*flags) for flags in itertools.product((False, True), repeat=3)]
    fitting = [grid for grid in grids if np.isfinite(boxes).all() and _fits(grid, boxes, cells, size)]
    return fitting[0] if len(fitting) == 1 else None


def _fits(grid: Grid, boxes: np.ndarray, cells: Cells, size: tuple[int, int]) -> bool:
    centres, sizes = grid.centres_and_sizes(boxes, size)
    whole = np.ones(len(boxes), bool)
    if grid.corners and boxes.min() == 0:  # the model may clip them
        whole = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, 2:] < boxes[:, 2:].max(axis=0)).all(axis=1)
    in_cells, finest = centres * cells.counts, whole & cells.finest
    if not finest.any() or sizes[whole].min() <= 0 or _distinct(sizes[whole]) > _MAX_SIZES:
        return False
    offset = 0.5 * grid.from_middle
    # An SSD's cells overhang its input, as 10 cells of 32 pixels on 300, so a stride is measured and not taken.
    if (np.abs(in_cells - cells.places - offset) > 0.3 + 0.1 * cells.counts)[whole].any():
        return False
    for axis in (0, 1):
        places, found = cells.places[finest, axis], in_cells[finest, axis]
        stride, start = np.polyfit(places, found, 1) if np.ptp(places) else (1, found[0] - places[0])
        strays = np.abs(found - stride * (places + offset)) > _OFF
        if abs(start - stride * offset) > _OFF or strays.mean() > 0.2:
            return False
    return True


def _distinct(points: np.ndarray) -> int:
    """How many different rows there are, rounding errors aside."""
    keys = np.zeros(len(points), np.int64)
    for column in points.T:
        order = np.argsort(column)
        keys[order] = keys[order] * len(points) + np.cumsum(np.diff(column[order], prepend=-np.inf) > 2e-5)
    return len(np.unique(keys))
