"""The Decode step's meaning. It shares no arithmetic with the graph's decoder, which is held to it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...core.fusion import ROOT_FLOOR
from ...core.results import hulls
from ...core.steps.extras import Carried
from ...core.steps.selecting import Candidates
from .binding import BoundHead, Grid
from .description import Keypoints, Objectness, Priors, Scores, Source


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))  # cannot overflow


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def corners(boxes: np.ndarray) -> np.ndarray:
    """x1, y1, x2, y2 from centre and size, [N, 4]."""
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda numbers: numbers,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "tanh": np.tanh,
    "exp": np.exp,
    "square": lambda numbers: (2 * numbers) ** 2,
    "sigmoid_square": lambda numbers: (2 * sigmoid(numbers)) ** 2,
}


def decode(head: BoundHead, tensors: Sequence[np.ndarray]) -> Candidates:
    """`tensors` are `head.outputs`. Of a batch, the first picture is read."""
    with np.errstate(over="ignore", invalid="ignore"):  # exp() can make a box infinite
        boxes = _boxes(head, read(head, head.description.boxes, tensors)).astype(np.float32)
        if head.description.angle:
            boxes = (hulls(_rotated(head, tensors)) / (head.size * 2)).astype(np.float32)
        return Candidates(boxes, _scores(head, tensors).astype(np.float32))


def decode_extras(head: BoundHead, tensors: Sequence[np.ndarray]) -> Carried | None:
    layout, source, part = head.extras, head.description.extra, head.prototypes
    if layout is None or source is None:
        return None
    numbers = _rotated(head, tensors) if head.description.angle else read(head, source, tensors)
    if isinstance(source, Keypoints):
        numbers = _keypoints(head, source, numbers)
    prototypes = tensors[head.outputs.index(part.name)][0] if part else None
    return Carried(layout, numbers.astype(np.float32), prototypes)


def read(head: BoundHead, source: Source, tensors: Sequence[np.ndarray]) -> np.ndarray:
    """Its numbers as they are, with a row for each box."""
    tables, columns = [], head.columns(source)
    for part in head.parts[source]:
        data = tensors[head.outputs.index(part.name)].ravel()[: math.prod(part.shape)]
        if source.layout != "rows":
            data = data.reshape(part.shape[1] if source.layout == "maps" else part.width, -1).T
        tables.append(data.reshape(part.rows, part.width)[:, columns.start : columns.stop])
    return np.concatenate(tables)


def cells_of(grid: Grid, priors: Priors) -> tuple[np.ndarray, np.ndarray]:
    """For each of the level's boxes: its cell's column and row [n, 2], and its anchor's number [n]."""
    numbers, count = np.arange(grid.boxes), grid.columns * grid.rows
    cell, anchor = np.divmod(numbers, grid.anchors) if priors.order == "cells" else np.divmod(numbers, count)[::-1]
    return np.stack([cell % grid.columns, cell // grid.columns], axis=1), anchor


def _boxes(head: BoundHead, numbers: np.ndarray) -> np.ndarray:
    boxes, whole = head.description.boxes, np.array(head.size * 2)
    if boxes.bins > 1:
        numbers = softmax(numbers.reshape(-1, 4, boxes.bins)) @ np.arange(boxes.bins)
    if boxes.axes == "yx":
        numbers = numbers[:, [1, 0, 3, 2]]
    if boxes.units:
        found = (numbers if boxes.coding == "corners" else corners(numbers)) / (whole if boxes.units == "pixels" else 1)
    else:
        found = _from_priors(head, numbers) / whole
    return found.clip(0, 1) if boxes.clip else found


def _rotated(head: BoundHead, tensors: Sequence[np.ndarray]) -> np.ndarray:
    assert head.description.angle
    upright = _boxes(head, read(head, head.description.boxes, tensors)) * (head.size * 2)
    starts, ends = upright[:, :2], upright[:, 2:]
    return np.hstack([(starts + ends) / 2, ends - starts, read(head, head.description.angle, tensors)])


def _keypoints(head: BoundHead, source: Keypoints, numbers: np.ndarray) -> np.ndarray:
    points = numbers.reshape(len(numbers), source.count, source.point_size)
    places, confidences = points[..., :2], FUNCTIONS[source.confidence or "none"](points[..., 2:])
    if not source.units:
        table = _priors(head)[:, None]
        places = table[..., :2] + (places * source.scale + source.offset) * table[..., 2:4]
    places = places / (1 if source.units == "fractions" else head.size)
    return np.concatenate([places, confidences], axis=2).reshape(numbers.shape)


def _priors(head: BoundHead) -> np.ndarray:
    """As `_level` gives them; a stored table has only the first four columns."""
    priors = head.description.priors
    assert priors
    unit = np.array(head.size if priors.units == "fractions" else (1, 1))
    if priors.table:
        return np.array(priors.table) * np.tile(unit, 2)
    return np.vstack([_level(grid, priors, head.size, unit) for grid in head.grids])


def _from_priors(head: BoundHead, numbers: np.ndarray) -> np.ndarray:
    """In pixels."""
    boxes, table = head.description.boxes, _priors(head)
    points, sizes, first, second = table[:, :2], table[:, 2:4], numbers[:, :2], numbers[:, 2:]
    if boxes.coding == "distances":
        return np.hstack([points - first * sizes, points + second * sizes])
    if boxes.variances:
        centres, growth = points + first * boxes.variances[:2] * sizes, np.exp(second * boxes.variances[2:])
        growth = np.minimum(growth, boxes.max_growth or np.inf)
    else:
        cell, reach = table[:, 4:6], table[:, 6:]
        centres = points + ((FUNCTIONS[boxes.centre](first) - 0.5) * reach + 0.5) * cell
        growth = FUNCTIONS[boxes.size](second)
    return corners(np.hstack([centres, growth * sizes]))


def _level(grid: Grid, priors: Priors, size: tuple[int, int], unit: np.ndarray) -> np.ndarray:
    """For each box, in pixels: its point, its anchor's size and its cell's; then its centre's range."""
    level, (places, anchors) = grid.level, cells_of(grid, priors)
    even = priors.even or level.stride is None
    cell = np.array([size[0] / grid.columns, size[1] / grid.rows] if even else [level.stride] * 2)
    sizes = np.array(level.anchors) * unit if level.anchors else cell[None]
    sizes = np.minimum(sizes, size) if priors.clip else sizes
    points = (places + priors.offset) * cell + priors.shift
    return np.hstack([points, sizes[anchors], np.tile([*cell, level.centre_range], (grid.boxes, 1))])


def _scores(head: BoundHead, tensors: Sequence[np.ndarray]) -> np.ndarray:
    scores, objectness = head.description.scores, head.description.objectness
    found = _activated(scores, read(head, scores, tensors) / scores.temperature)
    if scores.background:
        found = np.delete(found, 0 if scores.background == "first" else -1, axis=1)
    return found * _activated(objectness, read(head, objectness, tensors)) if objectness else found


def _activated(source: Scores | Objectness, numbers: np.ndarray) -> np.ndarray:
    numbers = FUNCTIONS[source.activation](numbers)
    return (np.maximum(numbers, ROOT_FLOOR) if source.power < 1 else numbers) ** source.power
