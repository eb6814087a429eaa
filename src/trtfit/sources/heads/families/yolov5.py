"""YOLOv5, and YOLOv7 exported with --grid. YOLOv6 has the same table, with an objectness that is always 1."""

from dataclasses import replace

from ....core.spec import MASKS
from ....detector.head import description
from ....detector.head.description import Boxes, Head, Masks, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import WITH_OBJECTNESS, Family, decoded_head, objectness_of
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    if found.ranking or (found.grid is not None and not found.grid.from_middle):
        return None
    if not (found.one_table or found.best_class or found.squares_sizes):
        return None
    return decoded_head(found, (*WITH_OBJECTNESS, Objectness.ONE))


def _shows(found: Evidence) -> bool:
    grid = found.grid
    if grid is None or not found.anchored:
        return grid is not None and objectness_of(found) in (Objectness.ONE, Objectness.APART)
    return grid.pixels if found.squares_sizes and not found.one_table else found.squares_sizes or not grid.corners


FAMILY = Family(
    "yolov5",
    "YOLOv5/v7",
    Conventions(fit="letterbox", best_class_only=True),
    "one table of centre, size, objectness and classes",
    _read,
    _shows,
    Head(
        Boxes((0,), coding="centre_size", units="pixels"),
        Scores((0,), column=5),
        description.Objectness((0,), column=4),
    ),
)
SEG = FAMILY.carrying(
    MASKS, replace(FAMILY.usual, scores=Scores((0,), column=5, count=80), masks=Masks((0,), column=85, prototypes=1))
)
