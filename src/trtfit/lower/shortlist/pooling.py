"""The Pool step in operators that TensorRT 7.1 takes.

All levels become one table with a row for each cell. A point of a crop blends four rows, so the crops are a weighted
sum of Gathers from that table. Only one Gather's result need be held at a time.
"""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir

from ...detector import MAX_SIDE
from ...detector.pooling import Level, Pool
from ...graph.builder import Builder
from ...graph.edit import static_shape
from ..greedy import step

_INT32 = ir.DataType.INT32


class Maps:
    """The first network's features. They are gathered in the engine's precision, at places worked out in FP32."""

    def __init__(self, graph: ir.Graph, features: Sequence[ir.Value]) -> None:
        self._build, tables, self._starts = Builder(graph, "pool/"), [], [0]
        for value in features:
            _, self._channels, height, width = static_shape(value) or ()
            cells = self._build.op("Transpose", value, perm=[0, 2, 3, 1])
            tables.append(self._build.reshape(cells, height * width, self._channels))
            self._starts.append(self._starts[-1] + height * width)
        self._table = self._build.concat(tables, 0)

    def crops(self, exact: Builder, pool: Pool, boxes: ir.Value, count: int, far: ir.Value | None) -> ir.Value:
        """[count, channels, size, size], for boxes [1, count, 4] inside the input."""
        build, size = self._build, pool.size
        boxes = exact.op("Div", boxes, far) if pool.of_window and far is not None else boxes
        start, end = (exact.reshape(exact.slice(boxes, 2, at, at + 2), count, 2, 1) for at in (0, 2))
        scale, cells, stride, first = self._of_levels(exact, pool, exact.op("Sub", end, start), count)
        places, weights = _taps(exact, pool, exact.op("Mul", start, scale), exact.op("Mul", end, scale), cells)
        taps, points = 2 * max(pool.samples, 1), count * size * size

        def paired(op_type: str, values: ir.Value) -> ir.Value:
            """From [count, 2, taps * size] to [taps * taps, points]: each tap down with each tap across."""
            by_tap = exact.op("Transpose", exact.reshape(values, count, 2, taps, size), perm=[1, 2, 0, 3])
            across = exact.reshape(exact.slice(by_tap, 0, 0, 1), 1, taps, count, 1, size)
            down = exact.reshape(exact.slice(by_tap, 0, 1, 2), taps, 1, count, size, 1)
            return exact.reshape(exact.op(op_type, down, across), taps * taps, points)

        rows = exact.op("Cast", paired("Add", exact.op("Add", exact.op("Mul", places, stride), first)), to=_INT32)
        shares = exact.reshape(paired("Mul", weights), taps * taps, points, 1)
        terms = (
            build.op(
                "Mul",
                build.op("Gather", self._table, exact.slice(rows, 0, tap, tap + 1), axis=0),
                exact.slice(shares, 0, tap, tap + 1),
            )
            for tap in range(taps * taps)
        )
        total = reduce(lambda so_far, term: build.op("Add", so_far, term), terms)
        return build.op("Transpose", build.reshape(total, count, size, size, self._channels), perm=[0, 3, 1, 2])

    def _of_levels(self, build: Builder, pool: Pool, sides: ir.Value, count: int) -> list[ir.Value]:
        """The `_numbers` of each box's level, each [count, 2, 1]."""
        table = np.array([self._numbers(level) for level in pool.levels], np.float32)[..., None]
        if len(table) == 1:
            return [build.constant(part[None]) for part in table[0]]
        area = build.op("Mul", build.slice(sides, 1, 0, 1), build.slice(sides, 1, 1, 2))
        bounds = np.array([[[level.least_area for level in pool.levels[1:]]]], np.float32)
        passed = build.with_axes("ReduceSum", step(build, build.op("Sub", area, bounds)), [2])
        chosen = build.op("Cast", build.reshape(passed, count), to=_INT32)
        return [build.op("Gather", part, chosen, axis=0) for part in table.swapaxes(0, 1)]

    def _numbers(self, level: Level) -> list[tuple[float, float]]:
        """For x and y: the scale, the cells, and what a cell's number is multiplied by and raised by to give a row."""
        return [level.scale, level.cells, (1, level.cells[0]), (0, self._starts[level.place])]


def _taps(build: Builder, pool: Pool, start: ir.Value, end: ir.Value, cells: ir.Value) -> tuple[ir.Value, ir.Value]:
    """For x and y, the cells that are read and their weights [count, 2, taps * size]."""
    extent, samples = build.op("Sub", end, start), pool.samples
    if samples:
        # Not a Max: in an FP16 build, TensorRT 8.5 gives that one's constant the wrong type and then has no kernel.
        extent = extent if pool.aligned else build.clip(extent, 1, MAX_SIDE)
        pairs = itertools.product(range(samples), range(pool.size))
        along = np.array([(cell + (sample + 0.5) / samples) / pool.size for sample, cell in pairs])
    else:
        along = np.linspace(0, 1, pool.size)
    start = build.op("Sub", start, 0.5) if pool.aligned else start
    points = build.op("Add", build.op("Mul", extent, along[None, None].astype(np.float32)), start)
    last = build.op("Sub", cells, 1.0)
    inside = build.op("Min", build.op("Relu", points), last)  # which also keeps every Gather within the table
    low = build.op("Floor", inside)
    rest = build.op("Sub", inside, low)
    weights = [build.op("Sub", 1.0, rest), rest]
    if samples:  # a point past the map counts as 0
        counted = build.op("Mul", build.op("Sub", 1.0, step(build, build.op("Sub", points, cells))), 1 / samples)
        weights = [build.op("Mul", each, counted) for each in weights]
    return build.concat([low, build.op("Ceil", inside)], 2), build.concat(weights, 2)
