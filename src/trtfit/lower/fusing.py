"""Describes all that lies between a detector's last convolutions and its table, so that one kernel can do it.

Where each number lies is found by sending its own index through the layers that only move numbers. What is done to it
is guessed from the head's description. A guess counts only if it gives, on noise, what the model's own layers give.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..core.fusion import ACTIVATIONS, BoxCoding, Fusion, Scoring
from ..core.steps import decoding
from ..core.steps.decoding import Rows
from ..core.steps.selecting import Candidates
from ..detector import Detector
from ..detector.head import in_numpy, in_onnx
from ..detector.head.binding import BoundHead
from ..detector.head.description import Source
from ..graph.edit import cut, static_shape
from ..graph.evaluate import Session
from ..sources.heads.tail import Tail

_MOST_NUMBERS = 1 << 24  # a float32 counts no further
_ALIKE = 1e-4

_Shapes = Sequence[tuple[int, int, int]]


class Fused(NamedTuple):
    fusion: Fusion
    rows: Rows


class _BoxGuess(NamedTuple):
    coding: BoxCoding
    places: np.ndarray
    priors: np.ndarray


def describe(detector: Detector) -> Fused | None:
    """None for a head that the kernel cannot decode, or whose decoding its extras would keep in the engine."""
    head, trunk = detector.head, detector.trunk
    description, outputs = head.description, {value.name: value for value in trunk.graph.outputs}
    if detector.shortlists or description.angle:
        return None

    def tail_of(sources: Iterable[Source | None]) -> Tail:
        return Tail(trunk, [outputs[part.name] for source in sources if source for part in head.parts[source]])

    tail = tail_of((description.boxes, description.scores, description.objectness))
    if not tail.convolutional or set(tail.inputs) & {*tail_of([description.extra]).inputs, *trunk.graph.inputs}:
        return None
    shapes = [(channels, rows, columns) for _, channels, rows, columns in map(_shape, tail.inputs)]
    if not 0 < sum(map(math.prod, shapes)) < _MOST_NUMBERS or any(
        value.dtype != ir.DataType.FLOAT for value in tail.inputs
    ):
        return None

    def for_head(given: dict[ir.Value, np.ndarray]) -> list[np.ndarray]:
        return [given.get(outputs[name], np.empty(0)) for name in head.outputs]

    indices = for_head(_traced(trunk, tail, shapes))
    boxes, scores, objectness = (
        _places(in_numpy.read(head, source, indices), shapes) if source else None
        for source in (description.boxes, description.scores, description.objectness)
    )
    if scores is None or (description.objectness and objectness is None):
        return None
    noise = [data[0] for data in tail.noise(tail.inputs).values()]
    expected = in_numpy.decode(head, for_head(tail.wild))
    places = [scores] if objectness is None else [scores, objectness]
    guesses = _distances(scores, shapes) if boxes is None else [_as_described(head, boxes)]
    box = next((guess for guess in guesses if _gives_boxes(guess, noise, expected)), None)
    if box is None:
        return None
    rows, names = Rows(np.stack([box.places, *places]), box.priors), tuple(value.name or "" for value in tail.inputs)
    for scorings in _scorings(head):
        fusion = Fusion(names, tuple(shapes), box.coding, *scorings)
        if _alike(decoding.decode(fusion, rows, noise, len(head.class_ids)).scores, expected.scores):
            return Fused(fusion, rows)
    return None


def lies_in(fusion: Fusion, network: ir.Model) -> bool:
    """Whether the maps have kept their names through repairs and lower precisions."""
    shapes = {value.name: value.shape for node in network.graph for value in node.outputs}
    return all(tuple(shapes.get(name) or ())[1:] == own for name, own in zip(fusion.maps, fusion.shapes, strict=True))


def _shape(value: ir.Value) -> tuple[int, ...]:
    return static_shape(value) or ()


def _traced(trunk: ir.Model, tail: Tail, shapes: _Shapes) -> dict[ir.Value, np.ndarray]:
    """The tail's outputs, without its activations, when each number of the maps is its own index."""
    moves = cut(trunk, tail.inputs, tail.outputs)
    for node in moves.graph:
        if node.op_type in ("Sigmoid", "Softmax"):
            node.op_type = "Identity"
            node.attributes.clear()
    feeds = {
        value.name or "": np.arange(start, start + math.prod(shape), dtype=np.float32).reshape(1, *shape)
        for value, start, shape in zip(tail.inputs, _starts(shapes), shapes, strict=False)
    }
    return dict(zip(tail.outputs, Session(moves, threads=1)(feeds), strict=True))


def _starts(shapes: _Shapes) -> np.ndarray:
    return np.cumsum([0, *map(math.prod, shapes)])


def _places(indices: np.ndarray, shapes: _Shapes) -> np.ndarray | None:
    """Map, channel and cell of each row's first number. None unless the others are that cell's next channels."""
    starts, first = _starts(shapes), indices[:, 0]
    if not ((first >= 0) & (first < starts[-1])).all():
        return None
    first = first.astype(np.int64)
    maps = np.searchsorted(starts, first, "right") - 1
    cells = np.array([rows * columns for _, rows, columns in shapes])[maps]
    wanted = first[:, None] + cells[:, None] * np.arange(indices.shape[1])
    if not np.array_equal(indices, wanted) or (wanted[:, -1] >= starts[maps + 1]).any():
        return None
    return np.stack([maps, *np.divmod(first - starts[maps], cells)], axis=1).astype(np.int32)


def _as_described(head: BoundHead, places: np.ndarray) -> _BoxGuess:
    boxes = head.description.boxes
    coding = BoxCoding(boxes.coding in ("corners", "distances"), boxes.bins, boxes.axes == "yx", clip=boxes.clip)
    if boxes.units:
        unit = np.broadcast_to(1 / np.array(head.size if boxes.units == "pixels" else (1, 1)), (head.rows, 2))
        return _BoxGuess(coding, places, _priors(unit * 0, unit, unit))
    starts, spans, sizes = in_onnx.constants(head)
    if coding.edges:
        return _BoxGuess(coding, places, _priors(starts, -sizes, sizes))
    across, down = map(float, (boxes.variances or (1, 1))[-2:])
    most = math.log(boxes.max_growth) if boxes.max_growth else None
    coding = coding._replace(centre=boxes.centre, size=boxes.size, growth=(across, down), most=most)
    return _BoxGuess(coding, places, _priors(starts, spans, sizes))


def _distances(scores: np.ndarray, shapes: _Shapes) -> Iterator[_BoxGuess]:
    """YOLOv8's and its kin's: beside each map of scores lies one of distances from the cell's middle, in cells."""
    scoring = np.unique(scores[:, 0])
    others = [number for number in range(len(shapes)) if number not in scoring]
    partners = {shapes[number][1:]: number for number in others}
    channels = {shapes[number][0] for number in others}
    if len(channels) != 1 or min(channels) % 4 or any(shapes[number][1:] not in partners for number in scoring):
        return
    places = scores * np.array([1, 0, 1], np.int32)
    places[:, 0] = np.array([partners.get(shape[1:], 0) for shape in shapes])[scores[:, 0]]
    grids = np.array(shapes)[scores[:, 0], :0:-1]
    cells = np.stack(np.divmod(scores[:, 2], grids[:, 0])[::-1], axis=1)
    for clip in (False, True):
        coding = BoxCoding(edges=True, bins=min(channels) // 4, clip=clip)
        yield _BoxGuess(coding, places, _priors((cells + 0.5) / grids, -1 / grids, 1 / grids))


def _priors(*parts: np.ndarray) -> np.ndarray:
    return np.stack(parts, axis=1).astype(np.float32)


def _gives_boxes(guess: _BoxGuess, noise: Sequence[np.ndarray], expected: Candidates) -> bool:
    numbers = decoding.read(noise, guess.places, 4 * guess.coding.bins)
    return _alike(decoding.boxes_of(guess.coding, numbers, guess.priors), expected.boxes)


def _scorings(head: BoundHead) -> Iterator[tuple[Scoring, Scoring | None]]:
    """Where the description applies nothing, the model's own layers may."""
    scores, objectness = head.description.scores, head.description.objectness
    columns, first = len(head.columns(scores)), int(scores.background == "first")
    own = [
        Scoring(activation, float(scores.power), float(scores.temperature), columns, first)
        for activation in (ACTIVATIONS if scores.activation == "none" else [scores.activation])
    ]
    others = [Scoring(activation, float(objectness.power)) for activation in ACTIVATIONS[:2]] if objectness else [None]
    return itertools.product(own, others)


def _alike(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, _ALIKE, _ALIKE, equal_nan=True)
