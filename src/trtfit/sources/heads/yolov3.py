"""Darknet's YOLOv3 as frozen to TensorFlow, whose one output is called `output_boxes`."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import WITH_OBJECTNESS, Family, decoded_head, objectness_of
from .scoring import Objectness
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    possible = found.anchored and (found.one_table or found.best_class) and not found.squares_sizes
    return decoded_head(found, WITH_OBJECTNESS) if possible else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.corners and objectness_of(found) is Objectness.APART


YOLOV3 = Family(
    "yolov3",
    "YOLOv3",
    Conventions(fit="letterbox", fill=128, antialias=True, truncate=True, iou_threshold=0.4, best_class_only=True),
    "one table of corners, objectness and classes",
    _read,
    _shows,
)
