"""Finds the cell of the last convolutions that each row of a table comes from, by stirring half the cells at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...graph.edit import static_shape
from .columns import Columns
from .tail import Tail


@dataclass(frozen=True)
class Cells:
    """For each row of a table."""

    places: np.ndarray  # [N, 2] the cell's column and row
    counts: np.ndarray  # [N, 2] how many columns and rows its level has
    anchors: int  # the most rows that one cell gives

    @property
    def finest(self) -> np.ndarray:
        """The rows of the level with the most cells."""
        sizes = self.counts.prod(axis=1)
        return sizes == sizes.max()

    def of_level(self, layer: ir.Value) -> np.ndarray:
        return (self.counts == grid_of(layer)).all(axis=1)


def grid_of(layer: ir.Value) -> tuple[int, ...]:
    """Columns and rows."""
    return (static_shape(layer) or ())[:1:-1]


def find_cells(tail: Tail, parts: Sequence[Columns]) -> Cells | None:
    """None unless each row, in every part, comes from one cell, and all cells of a level give equally many rows."""
    if not tail.convolutional:
        return None
    rows = parts[0].rows
    counts = np.zeros((rows, 2), int)
    for layer, run in zip(tail.inputs, tail.one_at_a_time, strict=True):
        moved = np.any([tail.moved(part, run).any(axis=1) for part in parts], axis=0)
        if (counts[moved].any(axis=1) & (counts[moved] != grid_of(layer)).any(axis=1)).any():
            return None
        counts[moved] = grid_of(layer)
    codes = [np.bitwise_or.reduce(part.of(tail.cell_numbers[part.value]), axis=1) for part in parts]
    numbers = codes[0]
    # A part that no cell moves, as YOLOv6's objectness of 1, belongs with any.
    if not counts.all() or any(code.any() and (code != numbers).any() for code in codes):
        return None
    anchors = 0
    for level in np.unique(counts, axis=0):
        shares = np.bincount(numbers[(counts == level).all(axis=1)], minlength=level.prod())
        if len(shares) > level.prod() or np.ptp(shares):
            return None
        anchors = max(anchors, int(shares[0]))
    return Cells(np.stack(np.divmod(numbers, counts[:, 0])[::-1], axis=1), counts, anchors)
