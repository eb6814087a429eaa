"""What trtfit knows about one family of ONNX detectors, and the readings that several families share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from ...core.spec import KEYPOINTS, MASKS, ROTATED
from ...detector.head.description import Angle, Head, Keypoints, Masks
from ..conventions import Conventions
from .columns import Columns
from .evidence import Evidence, with_objectness
from .scoring import Objectness, Scoring
from .table import Table

WITH_OBJECTNESS = (Objectness.APART, Objectness.FOLDED)
_SUFFIXES = {MASKS: "seg", KEYPOINTS: "pose", ROTATED: "obb"}


@dataclass(frozen=True)
class Family:
    name: str  # for --head
    title: str
    conventions: Conventions
    layout: str  # its outputs, in words
    read: Callable[[Evidence], Table | None]  # the head, unless the evidence contradicts this family
    shows: Callable[[Evidence], bool]  # given that, whether the graph shows that it is this family's
    usual: Head  # how its own exporter writes it, for users to start a head file from
    divides_pixels: bool = False  # that export divides by the conventions' std itself
    extra: str | None = None  # the kind of extras that its rows carry

    def carrying(self, kind: str, usual: Head) -> "Family":
        """The same family, trained for another task."""
        suffix = _SUFFIXES[kind]
        title, layout = f"{self.title}-{suffix}", f"{self.layout}; and {kind}"
        return replace(self, name=f"{self.name}-{suffix}", title=title, layout=layout, usual=usual, extra=kind)

    def reading(self, found: Evidence) -> Table | None:
        if self.extra != (found.extra and found.extra.kind) or (head := self.read(found)) is None:
            return None
        if found.extra and (head.priors or (self.extra == ROTATED and head.corners)):
            return None
        return replace(head, extra=found.extra) if found.extra else head


def for_each_task(family: Family, layout: Any) -> tuple[Family, Family, Family]:
    """Ultralytics' three, whose usual heads have the classes of its stock models."""

    def usual(classes: int, **extra: Any) -> Head:
        boxes = replace(family.usual.boxes, coding="centre_size") if "angle" in extra else family.usual.boxes
        return Head(boxes, replace(family.usual.scores, count=classes), **extra)

    points = Keypoints((0,), layout, 5, count=17, confidence="none", units="pixels", clip=True)
    return (
        family.carrying(MASKS, usual(80, masks=Masks((0,), layout, 84, prototypes=1))),
        family.carrying(KEYPOINTS, usual(1, keypoints=points)),
        family.carrying(ROTATED, usual(15, angle=Angle((0,), layout, 19))),
    )


def objectness_of(found: Evidence) -> Objectness | None:
    return found.scoring.objectness if isinstance(found.scoring, Scoring) else None


def class_columns(found: Evidence, kinds: Collection[Objectness]) -> tuple[Columns, Columns | None] | None:
    """The classes, and what they are still to be multiplied by, if the objectness can be of one of these kinds."""
    scoring = found.scoring
    if isinstance(scoring, str):
        return None
    if scoring.objectness is Objectness.POSSIBLE:
        as_class = replace(scoring, objectness=Objectness.NONE)
        scoring = with_objectness(scoring) if Objectness.APART in kinds else as_class
    if scoring.objectness not in kinds:
        return None
    classes = found.scores.part(scoring.classes.start, scoring.classes.stop)
    if scoring.objectness is Objectness.APART and scoring.column is not None:
        return classes, found.scores.part(scoring.column, scoring.column + 1)
    return classes, found.factor


def decoded_head(found: Evidence, kinds: Collection[Objectness], background: bool = False) -> Table | None:
    """For models that decode their boxes and scores themselves."""
    columns = class_columns(found, kinds)
    if columns is None or found.boxes_are_raw:
        return None
    if found.grid:
        corners, extent = found.grid.corners, found.size if found.grid.pixels else (1, 1)
    elif found.boxes_rest_alike and found.box_extent:  # each cell places its box anywhere, so there is no grid to show
        corners, extent = found.boxes_are_ordered, found.box_extent
    else:
        return None
    head = Table(found.boxes, columns[0], corners, extent, columns[1])
    if background:
        return with_background(found, head, usually_first=True)
    softmax = len(head.scores) > 1 and found.adds_up(head.scores) and objectness_of(found) is Objectness.NONE
    return head if found.in_layer_order(head.scores) and not softmax else None  # a softmax must have a background


def with_background(found: Evidence, head: Table, usually_first: bool) -> Table | None:
    """The background is its layer's first channel or its last, wherever the export has moved that."""
    order, count = found.layer_order(head.scores).tolist(), len(head.scores)
    first = usually_first if found.usual_winner not in (order[0], order[-1]) else found.usual_winner == order[0]
    column, classes = (order[0], order[1:]) if first else (order[-1], order[:-1])
    if count < 2 or column not in (0, count - 1) or classes != sorted(classes):
        return None
    return replace(head, background="first" if column == 0 else "last", first_id=int(first))
