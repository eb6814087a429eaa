"""Darknet's YOLOv3 as frozen to TensorFlow, whose one output is called `output_boxes`."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    return probability_head(found, corners=True, pixels=True, objectness=True) if found.one_table else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.corners and found.grid.anchored and found.has_objectness


YOLOV3 = Family(
    "yolov3",
    "YOLOv3",
    Conventions(fit="letterbox", fill=128, iou_threshold=0.4, best_class_only=True),
    "one table of corners, objectness and classes",
    _read,
    _shows,
)
