"""YOLOX, whose export leaves decoding to the user unless it is told otherwise."""

import numpy as np

from ....detector.head import description
from ....detector.head.description import Boxes, Head, Level, Priors, Scores
from ...conventions import Conventions
from ..cells import Cells
from ..evidence import Evidence
from ..family import WITH_OBJECTNESS, Family, class_columns, decoded_head
from ..table import Table


def _read(found: Evidence) -> Table | None:
    if found.cells is None or found.anchored or found.ranking or (found.grid is not None and found.grid.from_middle):
        return None
    if not found.boxes_are_raw:
        return decoded_head(found, WITH_OBJECTNESS)
    columns, counts = class_columns(found, WITH_OBJECTNESS), found.cells.counts
    strides = 2 ** np.round(np.log2(found.size[0] / counts[:, :1])).astype(int)
    if columns is None or not found.boxes_are_untouched or (-(-np.array(found.size) // strides) != counts).any():
        return None
    if not found.in_layer_order(columns[0]):
        return None
    priors = _priors(found.cells, strides)
    return Table(found.boxes, columns[0], False, found.size, columns[1], priors=priors)


def _priors(cells: Cells, strides: np.ndarray) -> Priors:
    """Levels, if the rows come level by level and cell by cell; else a table."""
    levels = list(dict.fromkeys(zip(strides.ravel().tolist(), map(tuple, cells.counts.tolist()), strict=True)))
    in_order = [place[::-1] for _, counts in levels for place in np.ndindex(counts[::-1])]
    by_level = [stride for stride, (columns, rows) in levels for _ in range(columns * rows)]
    if np.array_equal(in_order, cells.places) and np.array_equal(by_level, strides.ravel()):
        return Priors(tuple(Level(stride) for stride, _ in levels))
    return Priors(table=tuple(map(tuple, np.hstack([cells.places * strides, strides, strides]).tolist())))


def _shows(found: Evidence) -> bool:
    return (found.one_table or found.best_class is not None or found.before_nms) and (
        found.boxes_are_raw or found.grid is not None
    )


FAMILY = Family(
    "yolox",
    "YOLOX",
    Conventions(channels="bgr", std=(1, 1, 1), fit="corner", truncate=True, best_class_only=True),
    "one table of boxes, objectness and classes, with a row for each cell",
    _read,
    _shows,
    Head(
        Boxes((0,), coding="cells"),
        Scores((0,), column=5),
        description.Objectness((0,), column=4),
        Priors((Level(8), Level(16), Level(32))),
    ),
)
