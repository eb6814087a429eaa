"""The steps between Decode and the table, for a detector whose graph chooses the table's rows itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import FP32_PREFIX, Batch
from ...core.spec import Selection
from ...detector import Detector
from ...detector.pooling import Pool
from ...detector.shortlisting import Peaks, Propose, Refine, Segment, Winners
from ...detector.steps import Network
from ...graph.builder import Builder
from ...graph.edit import copy, graft, static_shape
from ...graph.fold import fold
from ...targets import Target
from ..greedy import step
from ..nms import plain
from ..nms.stage import Task
from . import proposals, window
from .dense import end_in_convolutions
from .pooling import Maps
from .refining import Table, refine

# Tensors that verification looks at. They are no outputs.
ANCHORS = tuple(FP32_PREFIX + "anchors/" + name for name in ("boxes", "scores"))
REFINED = tuple(FP32_PREFIX + "refined/" + name for name in ("boxes", "scores", "origins"))


class Given(NamedTuple):
    """What the graph holds so far."""

    picture: ir.Value
    raw: Sequence[ir.Value]  # the trunk's outputs
    decoded: Sequence[ir.Value]  # boxes, scores and any keypoints


def networks(detector: Detector) -> list[ir.Model]:
    """Copies of its networks, each for as many crops as it will get."""
    trunk, *later = (step.model for step in detector.all(Network))
    counts = [step.selection.max_detections for step in detector.all(Propose)]
    for winners in detector.all(Winners):
        rows = counts[0] * detector.all(Refine)[0].classes_each(len(detector.classes.ids))
        counts.append(plain.size_of(winners.selection, rows, len(detector.classes.ids)))
    return [copy(trunk), *map(_for_crops, later, counts)]


def _for_crops(network: ir.Model, count: int) -> ir.Model:
    crops = network.graph.inputs[0]
    assert crops.shape
    sized = fold(network, {crops.name or "": [count, *crops.shape.dims[1:]]})  # type: ignore[list-item]
    end_in_convolutions(sized)
    return fold(sized)


def lower(
    graph: ir.Graph, given: Given, detector: Detector, later: Sequence[ir.Model], target: Target
) -> list[ir.Value]:
    """Boxes, scores, any extras and proposals, and origins. `later` are the repaired networks after the trunk."""
    build = Builder(graph, FP32_PREFIX + "shortlist/")
    far = window.far_corner(build, given.picture, detector.input)
    if peaks := detector.all(Peaks):
        return _peaks(build, given, far, peaks[0], detector)
    (propose,), (refining,), pools = detector.all(Propose), detector.all(Refine), detector.all(Pool)
    _name(given.decoded, ANCHORS)
    found = proposals.emit(build, given.decoded[0], given.decoded[1], detector.head.rows, propose, far)
    assert found.listed
    maps, classes = Maps(graph, given.raw[2:]), len(detector.classes.ids)
    raw = graft(graph, later[0], maps.crops(build, pools[0], found.boxes, found.size, far), "second/")
    table = refine(build, refining, found, raw, classes, far)
    if not detector.all(Segment):
        return [table.boxes, table.scores, found.listed, table.origins]
    _name(table[:3], REFINED)
    table, columns = _winners(build, table, detector.all(Winners)[0].own, classes, target)
    crops = maps.crops(build, pools[1], window.clip(build, table.boxes, far), table.size, far)
    (logits,) = graft(graph, later[1], crops, "third/")
    return [table.boxes, table.scores, _patches(build, logits, columns, classes), found.listed, table.origins]


def _peaks(build: Builder, given: Given, far: ir.Value | None, peaks: Peaks, detector: Detector) -> list[ir.Value]:
    boxes, scores, *points = given.decoded
    if far is not None and points and peaks.clips_keypoints:
        assert detector.extras
        rows, width = detector.head.rows, detector.extras.width
        triples, corner = build.reshape(points[0], 1, rows * width // 3, 3), build.slice(far, 2, 0, 2)
        places = build.slice(triples, 2, 0, 2)
        inside = build.op("Sub", 1.0, step(build, build.reduce_max(build.op("Sub", places, corner), 2)))
        parts = [build.op("Min", places, corner), build.op("Mul", build.slice(triples, 2, 2, 3), inside)]
        points = [build.reshape(build.concat(parts, 2), 1, rows, width)]
    return [window.clip(build, boxes, far), scores, *points, given.raw[-1]]


def _winners(
    build: Builder, table: Table, selection: Selection, classes: int, target: Target
) -> tuple[Table, ir.Value]:
    """With their score columns [1, size]."""
    found = plain.emit(build, table.boxes, table.scores, Task(target, selection, Batch(), table.size, classes))
    origins = build.op("Gather", build.reshape(table.origins, table.size), found.rows, axis=0)
    scores = build.one_hot(found.scores, found.classes, found.size, classes)
    return Table(found.boxes, scores, origins, found.size), found.classes


def _patches(build: Builder, logits: ir.Value, columns: ir.Value, classes: int) -> ir.Value:
    count, channels, height, width = static_shape(logits) or ()
    patches = build.reshape(logits, count * channels, height * width)
    if channels == 1:
        return build.op("Sigmoid", build.reshape(patches, 1, count, height * width))
    firsts = np.arange(count, dtype=np.int32)[None] * channels + (channels - classes)
    return build.op("Sigmoid", build.op("Gather", patches, build.op("Add", columns, firsts), axis=0))


def _name(values: Sequence[ir.Value], names: Sequence[str]) -> None:
    for value, name in zip(values, names, strict=True):
        value.name = name
