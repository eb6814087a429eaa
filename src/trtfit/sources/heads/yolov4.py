"""YOLOv4 as exported from PyTorch, with the outputs `boxes` and `confs`."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    return None if found.one_table or found.ranking else probability_head(found, corners=True, pixels=False)


def _shows(found: Evidence) -> bool:
    grid = found.grid
    return (
        grid is not None and grid.anchored and not grid.pixels and found.scores_are_products and not found.scores_add_up
    )


YOLOV4 = Family(
    "yolov4",
    "YOLOv4",
    Conventions(iou_threshold=0.6, best_class_only=True),
    "boxes, and class scores apart",
    _read,
    _shows,
)
