"""YOLOv4 as exported from PyTorch, with the outputs `boxes` and `confs`."""

from ....detector.head.description import Boxes, Head, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import Family, decoded_head, objectness_of
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    possible = found.anchored and not (found.one_table or found.ranking)
    return decoded_head(found, (Objectness.FOLDED, Objectness.NONE)) if possible else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and not found.grid.pixels and objectness_of(found) is Objectness.FOLDED


FAMILY = Family(
    "yolov4",
    "YOLOv4",
    Conventions(iou_threshold=0.6, best_class_only=True),
    "boxes, and class scores apart",
    _read,
    _shows,
    Head(Boxes((0,), coding="corners", units="fractions"), Scores((1,))),
)
