"""The Decode step as nodes. All that the priors say is folded into constants."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...core.fusion import ROOT_FLOOR
from ...core.steps.selecting import Candidates
from ...graph.builder import Builder, integers
from ...graph.evaluate import Session
from .binding import BoundHead, Part
from .description import Boxes, Keypoints, Objectness, Scores, Source

LEAST_EXPONENT = -100.0  # a lower bound that changes nothing, as old parsers want both
_OPERATORS = {"sigmoid": "Sigmoid", "sigmoid_square": "Sigmoid", "tanh": "Tanh", "exp": "Exp"}
_SQUARES = ("square", "sigmoid_square")


class Constants(NamedTuple):
    """For each box, [N, 2] in fractions of the input."""

    starts: np.ndarray  # a centre is start + span * its number
    spans: np.ndarray
    sizes: np.ndarray  # what multiplies its width and height, or its distances


def decode(head: BoundHead, build: Builder, raw: Sequence[ir.Value]) -> list[ir.Value]:
    """From `head.outputs` to boxes [B, N, 4] and scores [B, N, C], then any extras and prototypes. B may be dynamic."""
    tables, description = _Tables(head, build, raw), head.description
    if description.angle:
        hulls, rotated = _rotated(head, build, tables, tables.read(description.angle))
        return [hulls, _scores(head, build, tables), rotated]
    found = [_boxes(head, build, tables), _scores(head, build, tables)]
    if description.keypoints:
        found.append(_keypoints(head, build, description.keypoints, tables.read(description.keypoints)))
    if description.masks and head.prototypes:
        found += [tables.read(description.masks), raw[head.outputs.index(head.prototypes.name)]]
    return found


def decoder(head: BoundHead) -> Callable[[Sequence[np.ndarray]], Candidates]:
    """Runs those nodes alone, on one picture's tensors."""
    raw = [ir.val(f"raw_{index}", ir.DataType.FLOAT, head.shapes[name]) for index, name in enumerate(head.outputs)]
    graph = ir.Graph(raw, [], nodes=[], opset_imports={"": 13}, name="head")
    graph.outputs.extend(decode(head, Builder(graph, "decode/"), raw)[:2])
    session, names = Session(ir.Model(graph, ir_version=7)), [value.name or "" for value in raw]
    return lambda tensors: Candidates(*(table[0] for table in session(dict(zip(names, tensors, strict=True)))))


def constants(head: BoundHead) -> Constants:
    boxes, priors, whole = head.description.boxes, head.description.priors, np.array(head.size)
    assert priors
    unit = whole if priors.units == "pixels" else 1
    if priors.table:
        starts, sizes = (half / unit for half in np.split(np.array(priors.table), 2, axis=1))
        spans = sizes
    else:
        starts, spans, sizes = map(
            np.concatenate, zip(*(_level(head, index) for index in range(len(head.grids))), strict=True)
        )
    if boxes.variances:
        spans = sizes * boxes.variances[:2]
    return Constants(starts, spans, sizes * (4 if boxes.size in _SQUARES else 1))


def _level(head: BoundHead, index: int) -> Constants:
    priors, (level, columns, rows, count), whole = head.description.priors, head.grids[index], np.array(head.size)
    assert priors
    if priors.order == "cells":
        row, column, anchor = np.indices((rows, columns, count)).reshape(3, -1)
    else:
        anchor, row, column = np.indices((count, rows, columns)).reshape(3, -1)
    cell = level.stride / whole if level.stride and not priors.even else 1 / np.array([columns, rows])
    reach = level.centre_range if head.description.boxes.coding == "cells" else 1
    starts = (np.stack([column, row], axis=1) + priors.offset - (reach - 1) / 2) * cell + priors.shift / whole
    anchors = np.array(level.anchors) / (whole if priors.units == "pixels" else 1) if level.anchors else cell[None]
    sizes = anchors.clip(0, 1 if priors.clip else np.inf)[anchor]
    return Constants(starts, np.broadcast_to(reach * cell, starts.shape), sizes)


class _Tables:
    """Reads columns as [B, N, count]. Outputs that several sources share are turned and joined once."""

    def __init__(self, head: BoundHead, build: Builder, raw: Sequence[ir.Value]) -> None:
        self._head, self._build, self._raw = head, build, dict(zip(head.outputs, raw, strict=True))
        self._joined: dict[tuple[tuple[Part, ...], str], ir.Value] = {}

    def read(self, source: Source, start: int = 0, stop: int | None = None) -> ir.Value:
        """`start` and `stop` count from the source's own first column."""
        parts, columns = self._head.parts[source], self._head.columns(source)[start:stop]
        if source.layout == "columns":  # cut first, so that less is transposed
            cuts = [self._cut(self._shaped(part, part.width, part.rows), 1, columns, part) for part in parts]
            return self._build.op("Transpose", self._build.concat(cuts, 2), perm=[0, 2, 1])
        key = parts, source.layout
        if key not in self._joined:
            self._joined[key] = self._build.concat([self._as_rows(part, source) for part in parts], 1)
        return self._cut(self._joined[key], 2, columns, parts[0])

    def _as_rows(self, part: Part, source: Source) -> ir.Value:
        if source.layout == "rows":
            return self._shaped(part, part.rows, part.width)
        cell_by_cell = self._build.op("Transpose", self._raw[part.name], perm=[0, 2, 3, 1])
        return self._build.reshape(cell_by_cell, 0, part.rows, part.width)

    def _shaped(self, part: Part, *sides: int) -> ir.Value:
        batch = 0 if part.shape[0] == 1 else 1  # some exports give no axis for it
        value = self._raw[part.name]
        return value if part.shape == (1, *sides) else self._build.reshape(value, batch, *sides)

    def _cut(self, table: ir.Value, axis: int, columns: range, part: Part) -> ir.Value:
        return table if len(columns) == part.width else self._build.slice(table, axis, columns.start, columns.stop)


def _boxes(head: BoundHead, build: Builder, tables: _Tables) -> ir.Value:
    boxes = head.description.boxes
    if boxes.coding == "corners":
        found = _four_numbers(head, build, tables)
    elif boxes.coding == "distances":
        points, _, sizes = constants(head)
        reach = build.op("Mul", _four_numbers(head, build, tables), _for_each_box(np.hstack([-sizes, sizes])))
        found = build.op("Add", reach, _for_each_box(np.hstack([points, points])))
    else:
        found = build.corners(*_centres_and_sizes(head, build, tables))
    if boxes.units == "pixels":
        found = build.op("Mul", found, _for_each_box(1 / np.array([head.size * 2])))
    return build.clip(found, 0, 1) if boxes.clip else found


def _four_numbers(head: BoundHead, build: Builder, tables: _Tables) -> ir.Value:
    """With x before y."""
    boxes = head.description.boxes
    numbers = tables.read(boxes)
    if boxes.bins > 1:
        shares = build.op("Softmax", build.reshape(numbers, 0, head.rows, 4, boxes.bins), axis=3)
        weighted = build.op("Mul", shares, np.arange(boxes.bins, dtype=np.float32)[None, None, None])
        numbers = build.with_axes("ReduceSum", weighted, [3], keepdims=0)
    return build.op("Gather", numbers, integers(1, 0, 3, 2), axis=2) if boxes.axes == "yx" else numbers


def _centres_and_sizes(head: BoundHead, build: Builder, tables: _Tables) -> tuple[ir.Value, ir.Value]:
    boxes = head.description.boxes
    if boxes.axes == "xy":
        centres, sizes = tables.read(boxes, 0, 2), tables.read(boxes, 2, 4)
    else:
        numbers = _four_numbers(head, build, tables)
        centres, sizes = build.slice(numbers, 2, 0, 2), build.slice(numbers, 2, 2, 4)
    if boxes.coding == "centre_size":
        return centres, sizes
    starts, spans, anchors = map(_for_each_box, constants(head))
    if boxes.variances:
        sizes = build.op("Mul", sizes, _for_each_box(np.array([boxes.variances[2:]])))
    if boxes.max_growth:
        sizes = build.clip(sizes, LEAST_EXPONENT, math.log(boxes.max_growth))
    centres, sizes = _applied(build, boxes.centre, centres), _applied(build, boxes.size, sizes)
    return build.op("Add", build.op("Mul", centres, spans), starts), build.op("Mul", sizes, anchors)


def _rotated(head: BoundHead, build: Builder, tables: _Tables, angles: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The hulls in fractions, and the rotated boxes in pixels."""
    centres, sizes = _centres_and_sizes(head, build, tables)
    whole = _for_each_box(np.array([head.size]))
    if head.description.boxes.units == "fractions":
        centres, sizes = build.op("Mul", centres, whole), build.op("Mul", sizes, whole)
    cos, sin = (build.op("Abs", build.op(function, angles)) for function in ("Cos", "Sin"))
    straight = build.op("Abs", sizes)
    swapped = build.concat([build.slice(straight, 2, 1, 2), build.slice(straight, 2, 0, 1)], 2)
    spans = build.op("Add", build.op("Mul", straight, cos), build.op("Mul", swapped, sin))
    hulls = build.op("Mul", build.corners(centres, spans), np.tile(1 / whole, 2))
    return hulls, build.concat([centres, sizes, angles], 2)


def _keypoints(head: BoundHead, build: Builder, source: Keypoints, numbers: ir.Value) -> ir.Value:
    points = build.reshape(numbers, 0, head.rows, source.count, source.point_size) if not source.units else numbers
    tiles = source.count if source.units else 1

    def spread(pairs: np.ndarray, for_confidence: float) -> np.ndarray:
        """For x and y of each row, as a constant that goes with `points`."""
        third = np.full((len(pairs), source.point_size - 2), for_confidence)
        table = _for_each_box(np.tile(np.hstack([pairs, third]), tiles))
        return table if source.units else table[:, :, None]

    squashed, kept = source.confidence == "sigmoid", float(source.confidence == "none")
    if source.units:
        found = build.op("Mul", points, spread(1 / np.array([head.size if source.units == "pixels" else (1, 1)]), kept))
    else:
        plain = replace(head.description, boxes=Boxes(source.outputs, coding="distances"))  # priors as they are
        starts, _, sizes = constants(replace(head, description=plain))
        found = build.op("Mul", points, spread(sizes * source.scale, kept))
        found = build.op("Add", found, spread(starts + sizes * source.offset, 0))
    if squashed:
        found = build.op("Add", found, build.op("Mul", build.op("Sigmoid", points), spread(np.zeros((1, 2)), 1)))
    return found if source.units else build.reshape(found, 0, head.rows, source.count * source.point_size)


def _scores(head: BoundHead, build: Builder, tables: _Tables) -> ir.Value:
    scores, objectness = head.description.scores, head.description.objectness
    first = int(scores.background == "first")
    classes = first, first + len(head.class_ids)
    softmax = scores.activation == "softmax"  # the only one that needs the background
    found = tables.read(scores) if softmax else tables.read(scores, *classes)
    if scores.temperature != 1:
        found = build.op("Mul", found, 1 / scores.temperature)
    if softmax:
        found = build.op("Softmax", found, axis=2)
        found = build.slice(found, 2, *classes) if scores.background else found
    found = _finished(build, scores, found)
    return build.op("Mul", found, _finished(build, objectness, tables.read(objectness))) if objectness else found


def _finished(build: Builder, source: Scores | Objectness, numbers: ir.Value) -> ir.Value:
    numbers = _applied(build, source.activation, numbers)
    if source.power < 1:
        numbers = build.clip(numbers, ROOT_FLOOR, 1)
    return numbers if source.power == 1 else build.op("Pow", numbers, source.power)


def _applied(build: Builder, function: str, numbers: ir.Value) -> ir.Value:
    """For those that work on each number alone. A square's factor of 4 is among the constants."""
    numbers = build.op(_OPERATORS[function], numbers) if function in _OPERATORS else numbers
    return build.op("Mul", numbers, numbers) if function in _SQUARES else numbers


def _for_each_box(table: np.ndarray) -> np.ndarray:
    return table[None].astype(np.float32)
