"""Tells by evaluation what the columns behind a head's scores are: keypoints, an angle, or mask weights."""

from dataclasses import replace

import numpy as np

from ...core.spec import KEYPOINTS, MASKS, ROTATED
from ...detector.head.binding import is_prototypes
from ...detector.head.description import MAX_KEYPOINTS
from ...graph.edit import static_shape
from .cells import find_cells
from .columns import Columns
from .evidence import Evidence
from .table import Extra


def with_extra(found: Evidence) -> Evidence | None:
    """The same evidence with those columns set apart, if the graph shows what they are."""
    if found.ranking:
        columns = found.ranking.more
    else:
        count = int(found.within_unit(found.scores).cumprod().sum())
        if found.best_class or not found.one_table or count in (0, len(found.scores)):
            return None
        found, columns = replace(found, scores=found.scores.part(0, count)), found.scores.part(count)
    if columns is None or find_cells(found.tail, [found.boxes, found.scores, columns]) is None:
        return None
    extra = _angle(found, columns) or _masks(found, columns) or keypoints(found, columns)
    return replace(found, extra=extra) if extra else None


def keypoints(found: Evidence, columns: Columns) -> Extra | None:
    """At rest each x and y lies in its own cell, in the boxes' units, and each may be followed by a confidence."""
    cells, grid = found.cells, found.grid
    if cells is None or grid is None or len(columns) > 2 * MAX_KEYPOINTS:
        return None
    rest, bounded = columns.of(found.tail.at_rest[columns.value]), found.within_unit(columns)
    moves = found.tail.moved(columns, found.tail.wild).any(axis=0).all()
    for size in (size for size in (2, 3) if len(columns) % size == 0 and moves):
        places = rest.reshape(len(rest), -1, size)[..., :2] / (found.size if grid.pixels else 1)
        in_cell = places * cells.counts[:, None] - cells.places[:, None]
        if (np.abs(in_cell - 0.5) < 0.52).all() and (bounded.reshape(-1, size) == (np.arange(size) == 2)).all():
            return Extra(KEYPOINTS, columns, size, clip=True)
    return None


def _masks(found: Evidence, columns: Columns) -> Extra | None:
    """The weights are a layer's own numbers, and one more output has as many maps."""
    maps = [
        value
        for value in found.other_predictions
        if is_prototypes(shape := static_shape(value) or (), found.size) and shape[1] == len(columns)
    ]
    runs = {level: found.tail.given(dict.fromkeys(found.tail.inputs, level)) for level in (-1, 2)} if maps else {}
    untouched = all((columns.of(run[columns.value]) == level).all() for level, run in runs.items())
    return Extra(MASKS, columns, prototypes=maps[0]) if len(maps) == 1 and untouched else None


def _angle(found: Evidence, columns: Columns) -> Extra | None:
    """A box's centre turns about its cell's middle by just that number, and the middle stays inside the turned box."""
    tail = found.tail
    if len(columns) != 1:
        return None
    own = [layer for layer, run in zip(tail.inputs, tail.one_at_a_time, strict=True) if tail.moved(columns, run).any()]
    noise = {layer: np.abs(data) for layer, data in tail.noise(tail.inputs, spread=3).items()}
    middles, seen = found.boxes_at(1)[:, :2], []
    for run in (tail.given(noise), tail.given({layer: data for layer, data in noise.items() if layer not in own})):
        boxes, angles = found.boxes.of(run[found.boxes.value]), columns.of(run[columns.value])[:, 0]
        offsets = (boxes[:, :2] - middles) @ [1, 1j] * np.exp(-1j * angles)
        seen.append((np.stack([offsets.real, offsets.imag], axis=1), boxes[:, 2:], angles))
    (offsets, sizes, angles), (other_offsets, other_sizes, other_angles) = seen
    slack = 1e-3 * np.abs(sizes).max()
    turns = np.allclose(offsets, other_offsets, atol=slack) and np.allclose(sizes, other_sizes, atol=slack)
    shown = np.abs(angles - other_angles).max() > 0.5 and np.abs(offsets).max() > 20 * slack
    return Extra(ROTATED, columns) if turns and shown and (np.abs(offsets) <= sizes / 2 + slack).all() else None
