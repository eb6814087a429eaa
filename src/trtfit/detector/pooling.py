"""The Pool step: a crop of the features for each box, sampled as the source's own operator does."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .steps import Flow, Meaning

_NEAR_BOUND = 0.03  # of an area
_NEAR_EDGE = 2e-3  # of the input


class Level(NamedTuple):
    """One feature map that crops are taken from."""

    place: int  # among the first network's features
    cells: tuple[int, int]  # its columns and rows
    scale: tuple[float, float]  # cells for the whole width and the whole height of the input
    least_area: float = 0.0  # of the boxes that it serves, as a share of the input's


@dataclass(frozen=True)
class Pool:
    """A crop is [channels, size, size].

    With `samples` it is RoIAlign: each of its cells is the mean of a square of points. Without, it is TensorFlow's
    `crop_and_resize`: one point for each cell, the outer ones on the box's edges.
    """

    levels: tuple[Level, ...]  # finest first
    size: int
    samples: int = 0
    aligned: bool = False  # RoIAlign's points lie half a cell back, and a box may be smaller than a cell
    of_window: bool = False  # a box's share of the picture counts as its share of the input, as in TensorFlow's masks

    def meaning(self) -> Meaning:
        def run(flow: Flow) -> Flow:
            assert flow.regions is not None
            boxes = self._boxes(flow.regions, flow)
            chosen = np.digitize(_areas(boxes), [level.least_area for level in self.levels[1:]])
            crops = [self._crop(flow, self.levels[number], box) for number, box in zip(chosen, boxes, strict=True)]
            return flow._replace(tensors=[np.array(crops, np.float32)])

        return run

    def is_steady(self, boxes: np.ndarray, flow: Flow) -> np.ndarray:
        """Which crops rounding cannot upset.

        It can move a box to another level. And where a box ends on the input's far edge, it makes TensorFlow take
        the last points for outside the map about one time in ten. RoIAlign stretches a sliver on that edge to a whole
        cell, and each of its points then counts fully or not at all, as it falls inside the map or outside.
        """
        boxes = self._boxes(boxes, flow)
        bounds = np.array([level.least_area for level in self.levels[1:]])
        near_bound = (np.abs(_areas(boxes)[:, None] / bounds - 1) < _NEAR_BOUND).any(axis=1)
        if not self.samples:
            return ~near_bound & (boxes[:, 2:] < 1 - _NEAR_EDGE).all(axis=1)
        scale, cells = np.array([(level.scale, level.cells) for level in self.levels])[
            np.digitize(_areas(boxes), bounds)
        ].swapaxes(0, 1)
        return ~near_bound & (self.aligned | ((boxes[:, :2] + _NEAR_EDGE) * scale + 1 < cells).all(axis=1))

    def _boxes(self, regions: np.ndarray, flow: Flow) -> np.ndarray:
        return regions.astype(np.float64) / (np.tile(flow.window[2:], 2) if self.of_window else 1)

    def _crop(self, flow: Flow, level: Level, box: np.ndarray) -> np.ndarray:
        across, down = (self._shares(box[axis::2] * level.scale[axis], level.cells[axis]) for axis in (0, 1))
        rows, columns = np.flatnonzero(down.any(axis=0)), np.flatnonzero(across.any(axis=0))
        return down[:, rows] @ flow.maps[level.place][0][:, rows[:, None], columns] @ across[:, columns].T

    def _shares(self, edges: np.ndarray, cells: int) -> np.ndarray:
        """Along one axis, each of the map's cells' share in each of the crop's [size, cells]."""
        start, end = edges - 0.5 * self.aligned
        if self.samples:
            end = end if self.aligned else max(end, start + 1)
            points = np.linspace(start, end, 2 * self.size * self.samples + 1)[1::2]
        else:
            points = np.linspace(start, end, self.size)
        tents = np.maximum(1 - np.abs(points.clip(0, cells - 1)[:, None] - np.arange(cells)), 0)
        return (tents * (points <= cells)[:, None]).reshape(self.size, -1, cells).mean(axis=1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
