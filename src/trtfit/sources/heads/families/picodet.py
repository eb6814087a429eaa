"""PaddleDetection's PicoDet, exported with its decoding. Without that, the head file `picodet-levels` describes it."""

from ....detector.head.description import Boxes, Head, Scores
from ....graph.edit import static_shape
from ...conventions import IMAGENET_MEAN, IMAGENET_STD, Conventions
from ..evidence import Evidence
from ..family import Family, decoded_head
from ..scoring import Objectness
from ..table import Table

_BINS, _LEVELS = 8, 4


def _read(found: Evidence) -> Table | None:
    if found.one_table or found.ranking or found.best_class or found.anchored or not found.measures_distances:
        return None
    layers = [(static_shape(layer) or ())[1] for layer in found.box_layers]
    return decoded_head(found, (Objectness.NONE, Objectness.FOLDED)) if layers == [4 * _BINS] * _LEVELS else None


FAMILY = Family(
    "picodet",
    "PicoDet",
    Conventions(mean=IMAGENET_MEAN, std=IMAGENET_STD, interpolation="bicubic", iou_threshold=0.6, max_detections=100),
    "boxes from four levels, and class scores apart",
    _read,
    lambda found: found.grid is not None and found.grid.from_middle,
    Head(Boxes((0,), coding="corners", units="pixels"), Scores((1,), "columns")),
)
