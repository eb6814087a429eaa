"""Reads a head's anchors from the boxes that it gives at rest."""

from dataclasses import dataclass

import numpy as np

_MAX_SIZES = 64  # SSD, with the most, has 36
_OFF_CENTRE = 0.04  # an SSD's cells overhang its input: 10 cells of 32 pixels on 300


@dataclass(frozen=True)
class Grid:
    """Boxes that lie in rows of cells over the whole input."""

    corners: bool  # x1, y1, x2, y2; else centre and size
    pixels: bool  # else fractions of the input
    anchored: bool  # a cell has several boxes
    from_middle: bool  # boxes are measured from the middle of their cell, not from its corner


def find_grid(boxes: np.ndarray, width: int, height: int) -> Grid | None:
    """`boxes` is [N, 4]."""
    if not np.isfinite(boxes).all():
        return None
    pixels = bool(np.median(boxes[:, :2].max(axis=1)) > 2)
    first, second = np.split(boxes / ([width, height] * 2 if pixels else 1), 2, axis=1)
    corners = _distinct(second - first) < _distinct(second)
    centres, sizes = ((first + second) / 2, second - first) if corners else (first, second)
    across, down = (_distinct(centres[:, [axis]]) for axis in (0, 1))
    steps = (np.abs(np.diff(centres, axis=0)) > 1e-4).sum(axis=0)
    if _distinct(sizes) > _MAX_SIZES or not 2 < across * down <= 8 * len(boxes) or steps[0] <= steps[1]:
        return None  # the last: y comes first
    from_middle = bool(np.abs(centres.mean(axis=0) - 0.5).max() < _OFF_CENTRE and centres.min() > 1e-4)
    if not (from_middle or np.abs(centres.min(axis=0)).max() < 1e-4) or centres.max() > 1.1:
        return None
    return Grid(corners, pixels, anchored=len(boxes) >= 1.9 * _distinct(centres), from_middle=from_middle)


def _distinct(points: np.ndarray) -> int:
    """How many different rows there are, rounding errors aside."""
    keys = np.zeros(len(points), np.int64)
    for column in points.T:
        order = np.argsort(column)
        keys[order] = keys[order] * len(points) + np.cumsum(np.diff(column[order], prepend=-np.inf) > 2e-5)
    return len(np.unique(keys))
