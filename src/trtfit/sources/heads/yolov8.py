"""YOLOv8, YOLO11 and the other Ultralytics models with one box a cell and no objectness."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    return None if found.ranking else probability_head(found, corners=not found.one_table, pixels=True)


def _shows(found: Evidence) -> bool:
    # With boxes and scores apart, it may as well be PP-YOLOE or YOLO-NAS, which prepare pictures in other ways.
    grid = found.grid
    return grid is not None and grid.from_middle and not grid.anchored and found.one_table and not found.has_objectness


YOLOV8 = Family(
    "yolov8",
    "YOLOv8/11",
    Conventions(fit="letterbox", iou_threshold=0.7, best_class_only=True),
    "boxes and classes, with no objectness",
    _read,
    _shows,
)
