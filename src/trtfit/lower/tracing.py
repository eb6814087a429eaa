"""Finds where in the last convolutions' outputs each of a head's numbers lies.

It sends each number's own index through the layers behind them, which shows the way wherever those only move numbers.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import onnx_ir as ir

from ..detector import Detector
from ..detector.head import in_numpy
from ..detector.head.description import Source
from ..graph.edit import cut, static_shape
from ..graph.evaluate import Session
from ..sources.heads.tail import Tail, Values

_MOST_NUMBERS = 1 << 24  # a float32 counts no further


class Trace:
    """`maps` are those that the sources come from. Places are as in `decoding.Rows`."""

    def __init__(self, detector: Detector, sources: Sequence[Source]) -> None:
        self._head, self._trunk = detector.head, detector.trunk
        self._outputs = {value.name: value for value in self._trunk.graph.outputs}
        parts = [part for source in sources for part in self._head.parts[source]]
        self._tail = Tail(self._trunk, [self._outputs[part.name] for part in parts])
        self.maps = self._tail.inputs

    @property
    def usable(self) -> bool:
        own = all(value.dtype == ir.DataType.FLOAT and not value.is_graph_input() for value in self.maps)
        return own and self._tail.convolutional and 0 < self._starts[-1] < _MOST_NUMBERS

    @cached_property
    def shapes(self) -> tuple[tuple[int, int, int], ...]:
        return tuple((shape[1], shape[2], shape[3]) for shape in map(static_shape, self.maps) if shape)

    @cached_property
    def noise(self) -> list[np.ndarray]:
        return [data[0] for data in self._tail.noise(self.maps).values()]

    @property
    def answers(self) -> list[np.ndarray]:
        """The head's outputs for that noise."""
        return self._for_head(self._tail.wild)

    def places(self, source: Source) -> np.ndarray | None:
        """Of each row's first number. None unless the others are that cell's next channels."""
        indices = in_numpy.read(self._head, source, self._indices)
        starts, first = self._starts, indices[:, 0]
        if not ((first >= 0) & (first < starts[-1])).all():
            return None
        first = first.astype(np.int64)
        maps = np.searchsorted(starts, first, "right") - 1
        cells = np.array([rows * columns for _, rows, columns in self.shapes])[maps]
        wanted = first[:, None] + cells[:, None] * np.arange(indices.shape[1])
        if not np.array_equal(indices, wanted) or (wanted[:, -1] >= starts[maps + 1]).any():
            return None
        return np.stack([maps, *np.divmod(first - starts[maps], cells)], axis=1).astype(np.int32)

    def maps_behind(self, source: Source) -> list[int]:
        """Those that move its numbers."""
        runs = self._tail.at_rest, *self._tail.one_at_a_time
        rest, *moved = (in_numpy.read(self._head, source, self._for_head(run)) for run in runs)
        return [number for number, table in enumerate(moved) if not np.array_equal(table, rest)]

    def beside(self, places: np.ndarray, maps: Collection[int], channels: int) -> np.ndarray | None:
        """The same cells in those other maps, if each has so many channels and no size is missing among them."""
        partners = {self.shapes[number]: number for number in maps}
        found = np.array([partners.get((channels, *shape[1:]), -1) for shape in self.shapes])[places[:, 0]]
        return np.stack([found, found * 0, places[:, 2]], axis=1).astype(np.int32) if found.min() >= 0 else None

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *map(math.prod, self.shapes)])

    @cached_property
    def _indices(self) -> list[np.ndarray]:
        """The head's outputs, without the activations, when each number of the maps is its own index."""
        moves = cut(self._trunk, self.maps, self._tail.outputs)
        for node in moves.graph:
            if node.op_type in ("Sigmoid", "Softmax"):
                node.op_type = "Identity"
                node.attributes.clear()
        feeds = {
            value.name or "": np.arange(start, start + math.prod(shape), dtype=np.float32).reshape(1, *shape)
            for value, start, shape in zip(self.maps, self._starts, self.shapes, strict=False)
        }
        return self._for_head(dict(zip(self._tail.outputs, Session(moves, threads=1)(feeds), strict=True)))

    def _for_head(self, given: Values) -> list[np.ndarray]:
        return [given.get(self._outputs[name], np.empty((1, 0))) for name in self._head.outputs]
