"""SSDs in the style of pytorch-ssd and UltraFace: decoded boxes, and a softmax with a background class."""

from ....detector.head.description import Boxes, Head, Scores
from ...conventions import Conventions
from ..evidence import Evidence
from ..family import Family, decoded_head
from ..scoring import Objectness
from ..table import Table


def _read(found: Evidence) -> Table | None:
    if found.one_table or found.ranking or found.best_class or not found.anchored:
        return None
    return decoded_head(found, (Objectness.NONE,), background=True)


def _shows(found: Evidence) -> bool:
    return found.grid is not None and found.adds_up(found.scores)


FAMILY = Family(
    "ssd",
    "SSD (scores and boxes)",
    Conventions(mean=(127, 127, 127), std=(128, 128, 128)),
    "boxes, and class scores apart with a background",
    _read,
    _shows,
    Head(Boxes((1,), coding="corners", units="fractions"), Scores((0,), background="first")),
)
