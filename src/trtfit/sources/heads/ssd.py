"""SSDs in the style of pytorch-ssd and UltraFace: decoded boxes, and a softmax whose first class is the background."""

from ..conventions import Conventions
from .evidence import Evidence
from .family import Family, probability_head
from .table_head import TableHead


def _read(found: Evidence) -> TableHead | None:
    if found.one_table or found.ranking:
        return None
    return probability_head(found, corners=True, pixels=False, background="first")


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.grid.anchored and found.scores_add_up


SSD = Family(
    "ssd",
    "SSD (scores and boxes)",
    Conventions(mean=(127, 127, 127), std=(128, 128, 128)),
    "boxes, and class scores apart with the background first",
    _read,
    _shows,
)
