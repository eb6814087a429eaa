"""YOLOv10 and YOLO26, which are trained to need no NMS and list their best detections."""

from ....detector.head.description import Boxes, Head, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import Family, decoded_head, for_each_task
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    return decoded_head(found, (Objectness.NONE, Objectness.FOLDED)) if found.ranking else None


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.from_middle and not found.anchored


FAMILY = Family(
    "yolov10",
    "YOLOv10/26",
    Conventions(fit="letterbox", iou_threshold=None),
    "its best boxes, each with a score and a class",
    _read,
    _shows,
    Head(Boxes((0,), coding="corners", units="pixels"), Scores((0,), column=4)),  # where it stops before its TopK
)
SEG, POSE, OBB = for_each_task(FAMILY, "rows")
