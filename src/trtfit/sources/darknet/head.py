"""Darknet's [yolo] and [region] layers: a box for every anchor of every cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...detector.head.description import Boxes, Head, Level, Objectness, Priors, Scores
from .cfg import Section


@dataclass(frozen=True)
class Scale:
    """One detection layer."""

    rows: int
    columns: int
    anchors: tuple[tuple[float, float], ...]  # width and height, in fractions of the input
    classes: int
    reach: float  # scale_x_y: how many cells wide a centre's range is
    coding: str  # "yolo"; "new_coords", whose numbers have been through a sigmoid; "region", with a class softmax
    nms_kind: str = "default"


def read_scale(section: Section, shape: tuple[int, ...], width: int, height: int, earlier: Sequence[Scale]) -> Scale:
    channels, rows, columns = shape
    classes, count = section.integer("classes", 20), section.integer("num", 1)
    sizes = section.numbers("anchors")
    if len(sizes) < 2 * count:
        raise section.malformed(f"num={count} needs {2 * count} numbers here, not {len(sizes)}", "anchors")
    section.used["anchors"] = ",".join(section.used["anchors"].split(",")[: 2 * count])
    if section.kind == "region":
        if not section.flag("softmax"):
            raise section.unsupported("trtfit converts [region] only with softmax=1")
        anchors = tuple((sizes[2 * n] / columns, sizes[2 * n + 1] / rows) for n in range(count))
        scale = Scale(rows, columns, anchors, classes, 1.0, "region")
    else:
        mask = section.integers("mask", list(range(count)))
        if not all(0 <= n < count for n in mask):
            raise section.malformed(f"with num={count}, anchors are numbered from 0 to {count - 1}", "mask")
        anchors = tuple((sizes[2 * n] / width, sizes[2 * n + 1] / height) for n in mask)
        coding = "new_coords" if section.flag("new_coords") else "yolo"
        reach, nms_kind = section.number("scale_x_y", 1), section.word("nms_kind", "default")
        scale = Scale(rows, columns, anchors, classes, reach, coding, nms_kind)
    if channels != len(anchors) * (5 + classes):
        raise section.malformed(
            f"{len(anchors)} anchors and {classes} classes need filters={len(anchors) * (5 + classes)} in the layer "
            f"before, which has {channels}"
        )
    if earlier and (earlier[0].classes, earlier[0].coding) != (classes, scale.coding):
        raise section.unsupported("its kind, classes or new_coords differ from those of the first detection layer")
    return scale


def describe(scales: Sequence[Scale]) -> Head:
    """The trunk gives each detection layer's input, in order."""
    coding, maps = scales[0].coding, tuple(range(len(scales)))
    squash: Literal["none", "sigmoid"] = "none" if coding == "new_coords" else "sigmoid"
    levels = (Level(cells=(each.columns, each.rows), anchors=each.anchors, centre_range=each.reach) for each in scales)
    return Head(
        Boxes(maps, "maps", coding="cells", centre=squash, size="square" if coding == "new_coords" else "exp"),
        Scores(maps, "maps", 5, activation="softmax" if coding == "region" else squash),
        Objectness(maps, "maps", 4, squash),
        Priors(tuple(levels), units="fractions"),
    )
