"""Describes all that lies between a detector's last convolutions and its table, so that one kernel can do it.

What is done to each number is guessed from the head's description. A guess counts only if it gives, on noise, what the
model's own layers give.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..core.fusion import ACTIVATIONS, BoxCoding, ExtraCoding, Fusion, Scoring
from ..core.spec import KEYPOINTS, MASKS, ROTATED
from ..core.steps import decoding
from ..core.steps.decoding import Rows
from ..detector import Detector
from ..detector.head import in_numpy, in_onnx
from ..detector.head.binding import BoundHead
from ..detector.head.description import Source
from .tracing import Trace

_ALIKE = 1e-4


class Fused(NamedTuple):
    fusion: Fusion
    rows: Rows


class _BoxGuess(NamedTuple):
    coding: BoxCoding
    places: np.ndarray
    priors: np.ndarray


def describe(detector: Detector) -> Fused | None:
    """None for a head that the kernel cannot decode, or whose decoding its extras would keep in the engine."""
    if detector.shortlists:
        return None
    description = detector.head.description
    sources = [source for source in (description.boxes, description.scores, description.objectness) if source]
    if description.extra is None:
        return _described(detector.head, Trace(detector, sources))
    fused = _described(detector.head, Trace(detector, [*sources, description.extra]), description.extra)
    if fused or description.angle:
        return fused
    trace = Trace(detector, sources)
    return (
        None if set(trace.maps) & set(Trace(detector, [description.extra]).maps) else _described(detector.head, trace)
    )


def lies_in(fusion: Fusion, network: ir.Model) -> bool:
    """Whether the maps have kept their names through repairs and lower precisions."""
    shapes = {value.name: value.shape for node in network.graph for value in node.outputs}
    return all(tuple(shapes.get(name) or ())[1:] == own for name, own in zip(fusion.maps, fusion.shapes, strict=True))


def _described(head: BoundHead, trace: Trace, extra: Source | None = None) -> Fused | None:
    if not trace.usable:
        return None
    description = head.description
    scores = trace.places(description.scores)
    objectness = trace.places(description.objectness) if description.objectness else None
    if scores is None or (description.objectness and objectness is None):
        return None
    extras = _places_of_extras(head, trace, extra, scores) if extra else None
    if extra and extras is None:
        return None
    places = [each for each in (scores, objectness, extras) if each is not None]
    boxes, names = trace.places(description.boxes), tuple(value.name or "" for value in trace.maps)
    expected, carried = in_numpy.decode(head, trace.answers), extra and in_numpy.decode_extras(head, trace.answers)
    unit = np.array([*head.size, *head.size, 1]) if description.angle else 1
    for box in _distances(trace, places) if boxes is None else [_as_described(head, boxes)]:
        rows = Rows(np.stack([box.places, *places]), box.priors)
        codings = _extra_codings(head, trace, rows, carried.numbers) if carried else [None]
        for coding, scorings in itertools.product(codings, _scorings(head)):
            fusion = Fusion(names, trace.shapes, box.coding, *scorings, coding)
            if all(map(_alike, decoding.decode(fusion, rows, trace.noise, len(head.class_ids)), expected)) and (
                not carried or _alike(decoding.decode_extras(fusion, rows, trace.noise) / unit, carried.numbers / unit)
            ):
                return Fused(fusion, rows)
    return None


def _places_of_extras(head: BoundHead, trace: Trace, extra: Source, scores: np.ndarray) -> np.ndarray | None:
    """Those that the model decodes by itself cannot be traced, but may have maps of their own."""
    own = trace.beside(scores, trace.maps_behind(extra), len(head.columns(extra)))
    return trace.places(extra) if own is None else own


def _extra_codings(head: BoundHead, trace: Trace, rows: Rows, expected: np.ndarray) -> list[ExtraCoding | None]:
    """A scale and an offset come from a straight line through the first number of all rows."""
    layout, numbers = head.extras, decoding.read(trace.noise, rows.places[-1], 1)[:, 0]
    assert layout
    if layout.kind == MASKS:
        return [ExtraCoding(MASKS, layout.width)]
    if layout.kind == KEYPOINTS:
        line = _line(numbers, (expected[:, 0] - rows.priors[:, 0, 0]) / rows.priors[:, 2, 0])
        return [ExtraCoding(KEYPOINTS, layout.width, layout.point_size, name, *line) for name in ACTIVATIONS[:2]]
    lines = {name: _line(in_numpy.FUNCTIONS[name](numbers), expected[:, 4]) for name in ACTIVATIONS[:2]}
    return [ExtraCoding(ROTATED, 1, 0, name, *line, head.size) for name, line in lines.items()]


def _line(numbers: np.ndarray, results: np.ndarray) -> tuple[float, float]:
    terms = np.stack([numbers, np.ones_like(numbers)], axis=1)
    scale, offset = np.linalg.lstsq(terms.astype(float), np.nan_to_num(results))[0].round(5).tolist()
    return scale, offset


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


def _distances(trace: Trace, taken: Sequence[np.ndarray]) -> Iterator[_BoxGuess]:
    """YOLOv8's and its kin's: beside each map of scores lies one of distances from the cell's middle, in cells."""
    scores, others = taken[0], set(range(len(trace.shapes))) - set(np.unique(np.stack(taken)[..., 0]).tolist())
    channels = min((trace.shapes[number][0] for number in others), default=0)
    places = trace.beside(scores, others, channels)
    if places is None or channels % 4:
        return
    grids = np.array(trace.shapes)[scores[:, 0], :0:-1]
    cells = np.stack(np.divmod(scores[:, 2], grids[:, 0])[::-1], axis=1)
    for clip in (False, True):
        coding = BoxCoding(edges=True, bins=channels // 4, clip=clip)
        yield _BoxGuess(coding, places, _priors((cells + 0.5) / grids, -1 / grids, 1 / grids))


def _priors(*parts: np.ndarray) -> np.ndarray:
    return np.stack(parts, axis=1).astype(np.float32)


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
