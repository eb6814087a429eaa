"""How a network's raw outputs become boxes, scores and extras. docs/heads.md gives the formulas.

These classes are also the format of a head file and of the manifest's `head`, so a field is only ever added, with a
default. Their annotations hold the limits that a file is checked against.
"""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal

from annotated_types import Interval, Len

from ...core.spec import MAX_LEVELS

MAX_ANCHORS, MAX_KEYPOINTS = 64, 1024

Positive = Annotated[float, Interval(ge=1e-6, le=1e6)]
Coordinate = Annotated[float, Interval(ge=-1e6, le=1e6)]
Count = Annotated[int, Interval(ge=1, le=1 << 20)]
Place = Annotated[int, Interval(ge=0, le=1 << 20)]
Power = Annotated[float, Interval(ge=0.25, le=8)]
Units = Literal["pixels", "fractions"]  # of the network's input
Activation = Literal["none", "sigmoid", "softmax"]


@dataclass(frozen=True)
class Level:
    """One grid of cells, listed row by row."""

    stride: Positive | None = None  # in pixels; the grid then has as many cells as cover the input
    cells: tuple[Count, Count] | None = None  # its columns and rows, where the stride does not tell them
    anchors: Annotated[tuple[tuple[Positive, Positive], ...], Len(0, MAX_ANCHORS)] = ()  # none: one, as large as a cell
    centre_range: Positive = 1.0  # Darknet's scale_x_y: how many cells wide a centre's range is


@dataclass(frozen=True)
class Priors:
    """For each box, the point and the size that its numbers are measured from."""

    levels: Annotated[tuple[Level, ...], Len(0, MAX_LEVELS)] = ()
    table: tuple[tuple[Coordinate, Coordinate, Positive, Positive], ...] = ()  # in place of levels: x, y, width, height
    units: Units = "pixels"  # of the anchors, or of the table
    offset: Coordinate = 0.0  # from a cell's corner to its point, in cells
    shift: Coordinate = 0.0  # and further, in pixels
    even: bool = False  # the cells divide the input evenly, and are not a stride apart
    clip: bool = False  # no anchor is wider or higher than the input
    order: Literal["cells", "anchors"] = "cells"  # a level lists its boxes cell by cell, or anchor by anchor


@dataclass(frozen=True)
class Source:
    """Where a head finds some of its numbers. Each output is seen as a table with a row for each box."""

    outputs: Annotated[tuple[str | Place, ...], Len(1, MAX_LEVELS)]  # by name or position: one, or one for each level
    layout: Literal["rows", "columns", "maps"] = "rows"  # [N, K], or [K, N], or [anchors * K, height, width]
    column: Annotated[int, Interval(ge=-(1 << 20), le=1 << 20)] = 0  # the first of them; under 0, from the end


@dataclass(frozen=True, kw_only=True)
class Boxes(Source):
    coding: Literal["corners", "centre_size", "offsets", "cells", "distances"]
    units: Units | None = None  # of corners, or of centre and size
    variances: tuple[Positive, Positive, Positive, Positive] | None = None  # of offsets: x, y, width, height
    max_growth: Positive | None = None  # of offsets: the most times its anchor's that a side can be
    centre: Literal["none", "sigmoid", "tanh"] = "none"  # what is applied to the first two numbers of "cells"
    size: Literal["exp", "none", "sigmoid", "square", "sigmoid_square"] = "exp"  # and to the last two
    bins: Annotated[int, Interval(ge=1, le=256)] = 1  # above 1, each distance is a distribution over so many
    axes: Literal["xy", "yx"] = "xy"
    clip: bool = False  # to the input, before NMS


@dataclass(frozen=True)
class Scores(Source):
    count: Count | None = None  # of columns, with the background's; all the rest by default
    activation: Activation = "none"
    temperature: Positive = 1.0  # the numbers are first divided by this
    background: Literal["first", "last"] | None = None
    power: Power = 1.0
    first_id: Place | None = None  # of the first class; by default 1 after a background, else 0


@dataclass(frozen=True)
class Objectness(Source):
    """One more number for each box, by which all of its scores are multiplied."""

    activation: Literal["none", "sigmoid"] = "none"
    power: Power = 1.0


@dataclass(frozen=True, kw_only=True)
class Keypoints(Source):
    """Points one after another: x, y, and perhaps a confidence."""

    count: Annotated[int, Interval(ge=1, le=MAX_KEYPOINTS)]
    confidence: Literal["none", "sigmoid"] | None = None  # its activation, where there is one
    units: Units | None = None  # where they are decoded already; else a point is its prior's, plus its size times ...
    scale: Positive = 1.0  # ... the number times this ...
    offset: Coordinate = 0.0  # ... plus this
    clip: bool = False  # to the picture

    @property
    def point_size(self) -> int:
        return 3 if self.confidence else 2


@dataclass(frozen=True)
class Angle(Source):
    """In radians, clockwise: by so much the box is turned about its centre."""


@dataclass(frozen=True, kw_only=True)
class Masks(Source):
    """A weight for each prototype."""

    prototypes: str | Place  # the output [1, weights, rows, columns], which covers the whole input


@dataclass(frozen=True)
class Head:
    boxes: Boxes
    scores: Scores
    objectness: Objectness | None = None
    priors: Priors | None = None
    keypoints: Keypoints | None = None  # a head has at most one of these three
    angle: Angle | None = None
    masks: Masks | None = None

    @property
    def sources(self) -> dict[str, Source]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Source)}

    @property
    def extra(self) -> Source | None:
        return self.keypoints or self.angle or self.masks


def as_json(value: Any) -> Any:
    """Without the fields that have their default."""
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    if is_dataclass(value):
        return {name: as_json(getattr(value, name)) for name in stated(value)}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def stated(part: Any) -> list[str]:
    """The names of the fields that do not have their default."""
    return [each.name for each in fields(part) if each.default is MISSING or getattr(part, each.name) != each.default]
