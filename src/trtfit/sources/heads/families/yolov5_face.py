"""YOLOv5-face, which has its landmarks between the objectness and the classes."""

from dataclasses import replace

from ....detector.head.description import Boxes, Head, Keypoints, Objectness, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..extras import keypoints
from ..family import Family
from ..table import Table


def _read(found: Evidence) -> Table | None:
    if not (found.one_table and found.anchored and found.grid and found.squares_sizes) or found.best_class:
        return None
    bounded = found.within_unit(found.scores).tolist()
    count = bounded.count(False)
    if count < 4 or bounded[: count + 2] != [True, *[False] * count, True]:
        return None
    points, classes = keypoints(found, found.scores.part(1, 1 + count)), found.scores.part(1 + count)
    if points is None or not found.in_layer_order(classes):
        return None
    extent = found.size if found.grid.pixels else (1, 1)
    return Table(
        found.boxes, classes, found.grid.corners, extent, found.scores.part(0, 1), extra=replace(points, clip=False)
    )


FAMILY = Family(
    "yolov5-face",
    "YOLOv5-face",
    Conventions(fit="letterbox", iou_threshold=0.5, best_class_only=True),
    "one table of centre, size, objectness, landmarks and classes",
    _read,
    lambda found: True,
    Head(
        Boxes((0,), coding="centre_size", units="pixels"),
        Scores((0,), column=15),
        Objectness((0,), column=4),
        keypoints=Keypoints((0,), column=5, count=5, units="pixels"),
    ),
)
