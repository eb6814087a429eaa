"""Finds which of a model's outputs a built-in head file means, by their shapes and by what the last layers compute."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from ...detector.head import in_numpy
from ...detector.head.binding import BoundHead, Grid, Misfit, bind, grids_of
from ...graph.edit import shapes_by_name
from ..head_file import HeadFile
from .described import left_out
from .objections import check_against_graph, keeps_cells, tensors_of
from .tail import Tail

_MOST_OUTPUTS, _MOST_ELEMENTS = 24, 2**26


class Fitter:
    def __init__(self, fixed: ir.Model, size: tuple[int, int]) -> None:
        self._model, self._size, self._shapes = fixed, size, shapes_by_name(fixed.graph.outputs)

    def fitted(self, file: HeadFile) -> HeadFile | None:
        """The file with this model's names, if it accounts for every output. Landmarks may be missing."""
        shapes, floats = self._shapes, all(value.dtype == ir.DataType.FLOAT for value in self._model.graph.outputs)
        if not floats or len(shapes) > _MOST_OUTPUTS or sum(map(math.prod, shapes.values())) > _MOST_ELEMENTS:
            return None
        apart = file.keypoints is not None and file.keypoints.outputs != file.boxes.outputs
        for named in itertools.chain(*map(self._namings, [file, *[replace(file, keypoints=None)] * apart])):
            try:
                head = bind(named.head, shapes, self._size)
                if left_out(head, self._model) is None:
                    check_against_graph(head, self._tail)
                    return named
            except Misfit:
                continue
        return None

    def leaves_no_doubt(self, file: HeadFile) -> bool:
        """Of a fitted file: each row's cell can be traced, and the graph shows where each kind of number ends."""
        tail, head = self._tail, bind(file.head, self._shapes, self._size)
        if not (tail.convolutional and keeps_cells(tail.nodes)):
            return False
        sources = head.description.sources.values()
        kinds = [(head.parts[source], self._kinds(head, source)) for source in sources]
        pairs = itertools.combinations(kinds, 2)
        return all(ours != theirs or not own & other for (ours, own), (theirs, other) in pairs)

    @cached_property
    def _tail(self) -> Tail:
        return Tail(self._model, list(self._model.graph.outputs))

    def _kinds(self, head: BoundHead, source: Any) -> set[tuple[bytes, bool]]:
        """For its columns: the layers that move each, and whether it stays from 0 to 1."""
        tail = self._tail
        rest, wild, *runs = (
            in_numpy.read(head, source, tensors_of(head, run)) for run in (tail.at_rest, tail.wild, *tail.one_at_a_time)
        )
        layers = np.array([(run != rest).any(axis=0) for run in runs]).T
        return set(zip(map(bytes, layers), (np.abs(wild - 0.5).max(axis=0) < 0.501).tolist(), strict=True))

    def _namings(self, file: HeadFile) -> Iterator[HeadFile]:
        """Each way to give the file's groups of outputs one from every level."""
        sources = file.head.sources
        groups = list(dict.fromkeys(source.outputs for source in sources.values()))
        if file.priors is None or len(self._shapes) != sum(map(len, groups)):
            return
        grids: list[Grid | None] = [None] if len(groups[0]) == 1 else list(grids_of(file.priors, self._size))
        levels = [self._of_level(grid, file.boxes.layout) for grid in grids]
        if any(len(names) != len(groups) for names in levels):
            return
        for order in itertools.permutations(zip(*levels, strict=True)):
            changes: dict[str, Any] = {
                field: replace(source, outputs=order[groups.index(source.outputs)]) for field, source in sources.items()
            }
            yield replace(file, **changes)

    def _of_level(self, grid: Grid | None, layout: str) -> list[str]:
        """The narrowest first, so that the levels' lists agree."""

        def belongs(shape: tuple[int, ...]) -> bool:
            if grid is None:
                return True
            return shape[2:] == (grid.rows, grid.columns) if layout == "maps" else math.prod(shape[:-1]) == grid.boxes

        names = [name for name, shape in self._shapes.items() if belongs(shape)]
        return sorted(names, key=lambda name: math.prod(self._shapes[name]))
