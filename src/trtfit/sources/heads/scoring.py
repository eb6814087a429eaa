"""Tells what each score column of a convolutional head is, from the channels that move it."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from .channels import Channels


class Objectness(Enum):
    NONE = auto()
    ONE = auto()  # a column that is always 1, as in YOLOv6
    APART = auto()  # a column that the classes are still to be multiplied by
    FOLDED = auto()  # they have been multiplied by it
    POSSIBLE = auto()  # one column stands where an objectness would, but may as well be a class


@dataclass(frozen=True)
class Scoring:
    """Columns are counted from the first that is no part of the box."""

    objectness: Objectness
    classes: range  # with a background, if there is one; with the column that is a POSSIBLE objectness too
    column: int | None  # the objectness, where it has a column
    left_out: int  # columns behind these, which are neither


@dataclass(frozen=True)
class Seen:
    """What was seen of the four box columns, and of the others behind them."""

    channels: Channels
    bounded: np.ndarray  # for each of the others, whether it stays from 0 to 1
    ones: np.ndarray  # whether it is always 1
    layers: list[frozenset[int]]  # the layers that move it
    beside_boxes: frozenset[int]  # the layers that give boxes, or read the same features as those
    multiplied: bool  # by an objectness that is none of these columns
    distances: bool  # boxes are distances from a point, as in YOLOv8
    yolo_anchors: bool  # cells have several boxes, each with a centre that cannot leave the cell's neighbours


def read_scoring(seen: Seen) -> Scoring | str:
    """Or what stands in the way."""
    channels = seen.channels
    for_boxes, raises = channels.moves[:, :4].max(axis=1), channels.raises[:, 4:]
    usable = seen.bounded & ~channels.moves[for_boxes, 4:].any(axis=0) & raises.any(axis=0)
    usable[0] |= seen.ones[0]
    count = int(usable.cumprod().sum())
    if count <= seen.ones[0]:
        return "the columns after its boxes are not probabilities"
    if channels.moves[for_boxes, 4 + count :].any() and len(usable) - count == 1:
        return "one more number for each box turns it, as a rotated box's angle does"
    raises = raises[:, :count]
    if (raises & ~channels.falls[:, 4 : 4 + count]).any():
        return "its score is the best of several classes, and no label that goes with it was found"
    shared = raises.sum(axis=1) > 1
    own = raises & ~shared[:, None]
    kind, column = _objectness(seen, own, raises[shared].any(axis=0), for_boxes)
    classes = [each for each in range(count) if each != column or kind is Objectness.POSSIBLE]
    alike = [each for each in classes if seen.layers[each] == seen.layers[classes[0]] and own[:, each].any()]
    if not alike or alike != list(range(classes[0], alike[-1] + 1)) or (column or 0) not in (0, alike[-1] + 1):
        return "its class scores are not side by side, in the order of the layer that gives them"
    if kind is Objectness.NONE and seen.yolo_anchors and _after_box(channels, own[:, 0], for_boxes, gap=2):
        return "the channel between each box and its classes, which is a YOLO's objectness, reaches no output"
    used = len(alike) + (column is not None and column not in alike)
    return Scoring(kind, range(alike[0], alike[-1] + 1), column, len(usable) - used)


def _objectness(seen: Seen, own: np.ndarray, gated: np.ndarray, for_boxes: np.ndarray) -> tuple[Objectness, int | None]:
    """`own` has, for each column, the channels that raise no other; `gated`, the columns that share one."""
    count, layers = own.shape[1], seen.layers
    if seen.multiplied:
        return Objectness.FOLDED, None
    if seen.ones[0]:
        return Objectness.ONE, 0
    if gated.any():
        copies = np.flatnonzero(~own.any(axis=0))
        return Objectness.FOLDED, int(copies[0]) if len(copies) else None
    if count == 1:
        return Objectness.NONE, None
    for column, neighbour in ((0, 1), (count - 1, count - 2)):
        lone = layers[column] != layers[neighbour] and layers.count(layers[column]) == 1
        # Of two columns from two layers, the second may be a one-class YOLOv8's angle or the like.
        leads = column == 0 and (layers.count(layers[1]) > 1 or not seen.distances)
        if lone and (leads or layers[column] <= seen.beside_boxes):
            return Objectness.APART, column
    if len(set(layers)) > 1:
        return Objectness.NONE, None
    for column in (0, count - 1):
        if _after_box(seen.channels, own[:, column], for_boxes, gap=1):
            return Objectness.APART if seen.yolo_anchors else Objectness.POSSIBLE, column
    return Objectness.NONE, None


def _after_box(channels: Channels, own: np.ndarray, for_boxes: np.ndarray, gap: int) -> bool:
    """Whether most of these channels lie that far behind the last that moves a box, in the same layer."""
    at = np.flatnonzero(own & (channels.numbers >= gap))
    return bool(np.sum(for_boxes[at - gap] & ~for_boxes[at - gap + 1]) > own.sum() / 2)
