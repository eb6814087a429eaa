"""A model's tensor seen as a table with a row for each box."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...graph.edit import static_shape


@dataclass(frozen=True)
class Columns:
    """The columns from `start` to `stop` of such a table."""

    value: ir.Value
    rows: int
    width: int  # of the whole table
    transposed: bool  # the tensor is [width, rows]
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int | None = None) -> "Columns":
        return replace(self, start=self.start + start, stop=self.stop if stop is None else self.start + stop)

    def of(self, tensor: np.ndarray) -> np.ndarray:
        """[rows, len(self)], for the first picture."""
        first = tensor.ravel()[: self.rows * self.width]
        table = first.reshape(self.width, self.rows).T if self.transposed else first.reshape(self.rows, self.width)
        return table[:, self.start : self.stop]


def tables(value: ir.Value) -> list[Columns]:
    """The ways to see one picture's tensor as a table, the longer first. None if it has more than two real axes."""
    shape = static_shape(value) or ()
    sizes = [size for size in shape if size != 1]
    if shape[:1] != (1,) or 0 in sizes or len(sizes) not in (1, 2):
        return []
    if len(sizes) == 1:
        return [Columns(value, sizes[0], 1, False, 0, 1)]
    first, second = sizes
    ways = [Columns(value, first, second, False, 0, second), Columns(value, second, first, True, 0, first)]
    return ways if first >= second else ways[::-1]


class Listing(NamedTuple):
    """Outputs that give each box one score and one class."""

    boxes: Columns
    scores: Columns
    classes: Columns


def listings(outputs: list[ir.Value], wider: bool = False) -> list[Listing]:
    """The ways to see the outputs as that: one table of six columns, or three tensors.

    A `wider` table has extras behind those, and may come with prototypes.
    """
    views = [tables(value) for value in outputs]
    if len(views) == 1 or (wider and len(views) == 2 and not all(views)):
        fitting = [
            table
            for table in max(views, key=len)
            if (len(table) == 6 and len(views) == 1) or (wider and len(table) > 6)
        ]
        return [Listing(table.part(0, 4), table.part(4, 5), table.part(5, 6)) for table in fitting]
    ways = (Listing(*parts) for order in itertools.permutations(views) for parts in itertools.product(*order))
    return [
        way
        for way in (ways if len(views) == 3 else ())
        if tuple(map(len, way)) == (4, 1, 1) and way.boxes.rows == way.scores.rows == way.classes.rows
    ]
