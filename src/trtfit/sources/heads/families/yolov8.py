"""YOLOv8, YOLO11 and the other Ultralytics models with one box a cell and no objectness."""

from ....detector.head.description import Boxes, Head, Scores
from ....graph.edit import static_shape
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import Family, decoded_head, for_each_task
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    if found.ranking or found.anchored or (found.grid is not None and not found.grid.from_middle):
        return None
    return decoded_head(found, (Objectness.NONE,))


def _shows(found: Evidence) -> bool:
    # PP-YOLOE, YOLO-NAS and DAMO-YOLO prepare pictures in other ways. They give boxes and scores apart, and where an
    # export script has joined those, their 17 bins for each distance still tell them from the 16 of these.
    widths = {(static_shape(layer) or ())[1] for layer in found.box_layers}
    joined = found.one_table or found.best_class is not None or (found.before_nms and 4 * 16 in widths)
    return found.measures_distances and joined and 4 * 17 not in widths


FAMILY = Family(
    "yolov8",
    "YOLOv8/11",
    Conventions(fit="letterbox", iou_threshold=0.7, best_class_only=True),
    "boxes and classes, with no objectness",
    _read,
    _shows,
    Head(Boxes((0,), "columns", coding="centre_size", units="pixels"), Scores((0,), "columns", 4)),
)
SEG, POSE, OBB = for_each_task(FAMILY, "columns")
