"""What trtfit knows about one family of ONNX detectors."""

from collections.abc import Callable
from dataclasses import dataclass

from ..conventions import Conventions
from .evidence import Evidence
from .table_head import TableHead


@dataclass(frozen=True)
class Family:
    name: str  # for --head
    title: str
    conventions: Conventions
    layout: str  # its outputs, in words
    read: Callable[[Evidence], TableHead | None]  # the head, if the outputs could be this family's
    shows: Callable[[Evidence], bool]  # given that, whether the graph shows that they are


def probability_head(
    found: Evidence, *, corners: bool, pixels: bool, objectness: bool = False, background: str | None = None
) -> TableHead | None:
    """For models that decode their boxes and scores themselves. `corners` and `pixels` count where no grid shows."""
    if found.boxes_are_raw or found.probabilities <= (objectness or background is not None):
        return None
    if found.grid:
        corners, pixels = found.grid.corners, found.grid.pixels
    scores = found.scores.part(0, found.probabilities)
    return TableHead(found.boxes, scores, corners, found.size if pixels else (1, 1), objectness, background=background)
