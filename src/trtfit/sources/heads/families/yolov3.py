"""Darknet's YOLOv3 as frozen to TensorFlow, whose one output is called `output_boxes`."""

from ....detector.head import description
from ....detector.head.description import Boxes, Head, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import WITH_OBJECTNESS, Family, decoded_head, objectness_of
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    possible = found.anchored and (found.one_table or found.best_class) and not found.squares_sizes
    return decoded_head(found, WITH_OBJECTNESS) if possible else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.corners and objectness_of(found) is Objectness.APART


FAMILY = Family(
    "yolov3",
    "YOLOv3",
    Conventions(fit="letterbox", fill=128, antialias=True, truncate=True, iou_threshold=0.4, best_class_only=True),
    "one table of corners, objectness and classes",
    _read,
    _shows,
    Head(Boxes((0,), coding="corners", units="pixels"), Scores((0,), column=5), description.Objectness((0,), column=4)),
    divides_pixels=True,
)
