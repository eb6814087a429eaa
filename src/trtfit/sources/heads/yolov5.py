"""YOLOv5, and YOLOv7 exported with --grid. YOLOv6 has the same table, with an objectness that is always 1."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    return probability_head(found, corners=False, pixels=True, objectness=True) if found.one_table else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.from_middle and not found.grid.corners and found.has_objectness


YOLOV5 = Family(
    "yolov5",
    "YOLOv5/v7",
    Conventions(fit="letterbox", best_class_only=True),
    "one table of centre, size, objectness and classes",
    _read,
    _shows,
)
