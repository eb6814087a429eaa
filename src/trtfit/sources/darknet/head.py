"""Darknet's [yolo] and [region] layers: a box for every anchor of every cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ..anchor_table import split_maps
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


@dataclass(frozen=True)
class DarknetHead:
    scales: tuple[Scale, ...]

    @property
    def classes(self) -> int:
        return self.scales[0].classes

    def decode(self, build: Builder, raw: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
        coding, rows = self.scales[0].coding, [scale.rows * scale.columns * len(scale.anchors) for scale in self.scales]
        places, sizes, objectness, classes = split_maps(build, raw, rows, self.classes)
        if coding == "new_coords":
            sizes = build.op("Mul", sizes, sizes)
        else:
            places, objectness = build.op("Sigmoid", places), build.op("Sigmoid", objectness)
            sizes = build.op("Exp", sizes)
            classes = build.op("Softmax", classes, axis=2) if coding == "region" else build.op("Sigmoid", classes)
        spans, starts, anchors = (
            np.concatenate(parts)[None].astype(np.float32) for parts in zip(*map(_constants, self.scales), strict=True)
        )
        centres = build.op("Add", build.op("Mul", places, spans), starts)
        return build.corners(centres, build.op("Mul", sizes, anchors)), build.op("Mul", classes, objectness)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "darknet",
            "coding": self.scales[0].coding,
            "grids": [f"{scale.columns}x{scale.rows}" for scale in self.scales],
            "anchors_per_cell": [len(scale.anchors) for scale in self.scales],
            "scale_x_y": [scale.reach for scale in self.scales],
        }


def _constants(scale: Scale) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each box [n, 2]: how wide its centre's range is, where that starts, and what multiplies its size."""
    row, column, anchor = np.indices((scale.rows, scale.columns, len(scale.anchors))).reshape(3, -1)
    cell = np.array([1 / scale.columns, 1 / scale.rows])
    starts = (np.stack([column, row], axis=1) - (scale.reach - 1) / 2) * cell
    anchors = np.array(scale.anchors)[anchor] * (4 if scale.coding == "new_coords" else 1)
    return np.broadcast_to(scale.reach * cell, starts.shape), starts, anchors
