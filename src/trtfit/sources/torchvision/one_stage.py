"""torchvision's SSD, SSDLite, RetinaNet and FCOS."""

import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import Claim
from ...core.comparing.scenes import Scene, grid
from ...core.fusion import ROOT_FLOOR
from ...core.spec import MAX_LEVELS, Selection
from ...detector import Detector, one_stage
from ...detector.head import in_numpy
from ...detector.head.binding import BoundHead
from ...detector.head.description import Activation, Boxes, Head, Objectness, Priors, Scores
from ...detector.original import Answer
from ...graph.edit import constant, static_shape, upstream
from ..dissecting.coding import Coding, centred, read_offsets
from ..dissecting.export import Export
from ..dissecting.listing import Listing
from ..dissecting.rig import Given
from ..dissecting.structure import NMS, NotUnderstood, downstream, held, iou_threshold, merged_heads, shape_of
from ..lifted import LOWEST_SCORE, Lifted, Rehearsal

_NOTHING = 1e-12  # the score of a row that holds no object


def lift(export: Export) -> Lifted:
    parts = _Parts(export)
    coding = _Distances(parts) if len(parts.raw) == 3 else _Offsets(parts)
    listing = Listing(export, coding.plant, parts.rows, coding.classes)
    selection = listing.selection(iou_threshold(parts.suppressor), parts.suppressor)
    selection = selection._replace(max_candidates=parts.cap, levels=() if parts.softmax else parts.levels)
    steps = one_stage(export.trunk(parts.raw), coding.describe(), export.spec, selection)
    detector = Detector(f"torchvision {coding.family}", export.spec, steps, listing.classes)

    def rehearse(random: np.random.Generator) -> list[Rehearsal]:
        scenes = [*listing.scenes(random, selection), coding.plant(_past_the_cap(random, selection, parts.rows))]
        return [Rehearsal(list(given.values()), listing.of(given), export.window) for given in scenes]

    claims = Claim("proved", f"decoding: {coding.summary()}"), Claim("proved", listing.summary(selection, True))
    original = _Original(export, parts, listing, detector.head)
    return Lifted(detector, original, (*export.claims, *claims), export.model, rehearse)


def _past_the_cap(random: np.random.Generator, selection: Selection, rows: int) -> Scene:
    """A heap that fills the cap, and two weaker objects apart from it."""
    scene = grid(random, 1, min(selection.max_candidates + 1, rows), max(selection.score_threshold, LOWEST_SCORE))
    scene.boxes[:-2] = 0.1, 0.1, 0.4, 0.4
    return scene._replace(scores=np.sort(scene.scores)[::-1])


class _Parts:
    """Where the network ends, and what the graph then does with its outputs."""

    def __init__(self, export: Export) -> None:
        graph, self._export = export.folded.graph, export
        self.suppressor = next(node for node in graph if held(node, NMS))
        heads, before = merged_heads(graph, self.suppressor), upstream(self.suppressor.outputs)
        nodes = [node for node in graph if node in before]
        # The graph tests the scores of each level against its threshold; or with a softmax, those of each class.
        self.tested = [
            value for node in nodes if node.op_type == "Greater" and static_shape(value := node.inputs[0]) and value
        ]
        scoring = upstream(self.tested)
        scores = sorted(
            (value for value in heads if value.producer() in scoring), key=lambda value: -shape_of(value)[2]
        )
        self.raw = [value for value in heads if value not in scores] + scores
        if len(heads) not in (2, 3) or len(heads) != len(scores) + 1 or shape_of(self.raw[0])[2:] != (4,):
            raise NotUnderstood("its network does not end in boxes and scores")
        _, self.rows, self.columns = shape_of(scores[0])
        self.softmax = any(node.op_type == "Softmax" for node in upstream(self.tested, heads))
        sizes = [shape_of(value)[0] // self.columns for value in self.tested]
        self.levels, self.cap = tuple(itertools.accumulate(sizes[:-1], initial=0)), _cap(nodes)
        if not self.softmax and (sum(sizes) != self.rows or len(sizes) > MAX_LEVELS):
            raise NotUnderstood("its scores are not tested level by level")
        # Boxes are clipped by a Max on a Slice of them. RetinaNet and FCOS decode only those that they have gathered.
        after = [node for node in downstream(graph, self.raw[:1]) if node in before]
        slices = [value.producer() for node in after if node.op_type == "Max" and (value := node.inputs[0])]
        self._decoded = list(dict.fromkeys(value for node in slices if node and (value := node.inputs[0])))
        if not self._decoded:
            raise NotUnderstood("it does not clip its boxes")
        self._every_row = {
            index: np.arange(shape[0])
            for node in upstream(self._decoded, self.raw)
            if node.op_type == "Gather" and node in after and (shape := static_shape(node.inputs[0]))
            if (index := node.inputs[1]) and constant(index) is None
        }

    def decode(self, codes: np.ndarray | float) -> np.ndarray:
        """By the graph's own nodes: boxes [rows, 4] in fractions, not clipped."""
        given = {self.raw[0]: np.broadcast_to(codes, shape_of(self.raw[0])), **self._every_row}
        boxes = np.concatenate(self._export.rig(given, self._decoded)) / self._export.extent
        if boxes.shape != (self.rows, 4):
            raise NotUnderstood("it does not decode each box once")
        return boxes


def _cap(nodes: Sequence[ir.Node]) -> int:
    """The number that each TopK takes at most."""
    counts = [value for node in nodes if node.op_type == "TopK" and (value := node.inputs[1])]
    shapes = [node.outputs[0] for node in nodes if node.op_type == "Shape"]
    joined = [node for node in upstream(counts, shapes) if node.op_type in ("Concat", "Min")]
    caps = {int(data.item()) for node in joined for value in node.inputs if (data := constant(value)) is not None}
    if len(caps) != 1:
        raise NotUnderstood("it has no one cap on its candidates. Export it with torchvision 0.13 or later")
    return caps.pop()


class _Offsets:
    def __init__(self, parts: _Parts) -> None:
        anchors, scales, growth = read_offsets(parts.decode)
        activation: Activation = "softmax" if parts.softmax else "sigmoid"
        self._coding = Coding(anchors, scales, parts.columns, activation, 1, parts.softmax, True, "xy", growth)
        self._parts, self.classes = parts, parts.columns - parts.softmax
        self.family = "SSD" if parts.softmax else "RetinaNet"
        self.describe, self.summary = self._coding.describe, self._coding.summary

    def plant(self, scene: Scene) -> Given:
        return dict(zip(self._parts.raw, self._coding.plant(scene), strict=True))


class _Distances:
    """FCOS: a box is four distances from a point, and a score the root of two sigmoids' product."""

    family = "FCOS"

    def __init__(self, parts: _Parts) -> None:
        self._parts, self.classes, reach = parts, parts.columns, centred(parts.decode(1))
        self._points, self._sizes = reach[:, :2], reach[:, 2:] / 2
        if not (self._sizes > 0).all():
            raise NotUnderstood("its boxes are not coded as distances")

    def describe(self) -> Head:
        table = tuple(map(tuple, np.hstack([self._points, self._sizes]).tolist()))
        return Head(
            Boxes((0,), coding="distances", clip=True),
            Scores((1,), activation="sigmoid", power=0.5),
            Objectness((2,), activation="sigmoid", power=0.5),
            Priors(table=table, units="fractions"),
        )

    def summary(self) -> str:
        return f"distances from {len(self._points)} points, sigmoid scores with centre-ness"

    def plant(self, scene: Scene) -> Given:
        total = self._parts.rows
        rows, codes = np.arange(len(scene.boxes)), np.zeros((total, 4))
        codes[rows] = (scene.boxes - np.tile(self._points[rows], 2)) / np.tile(self._sizes[rows], 2) * [-1, -1, 1, 1]
        factors = [np.full((total, width), _NOTHING) for width in (self.classes, 1)]
        factors[0][rows, scene.columns], factors[1][rows, 0] = scene.scores**1.5, scene.scores**0.5
        logits = [np.log(each / (1 + 1e-7 - each) + _NOTHING) for each in factors]
        return {
            value: data[None].astype(np.float32) for value, data in zip(self._parts.raw, [codes, *logits], strict=True)
        }


class _Original:
    runtime = "ONNX Runtime"

    def __init__(self, export: Export, parts: _Parts, listing: Listing, head: BoundHead) -> None:
        self._export, self._parts, self._listing, self._head = export, parts, listing, head
        self.picture_size = export.only_size

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        parts, answers = self._parts, []
        for found in self._export.run(pictures, [*parts.raw, *parts.tested, *self._listing.outputs]):
            tested = [found[value] for value in parts.tested]
            scores = np.stack(tested, axis=1) if parts.softmax else np.concatenate(tested).reshape(parts.rows, -1)
            if self._head.description.objectness:  # trtfit takes no root of a number that is mostly rounding
                floored = in_numpy.decode(self._head, [found[value] for value in parts.raw]).scores
                scores = np.where(np.maximum(scores, floored) <= 1.01 * ROOT_FLOOR**0.5, floored, scores)
            boxes = parts.decode(found[parts.raw[0]]).clip(0, 1).astype(np.float32)
            answers.append(Answer(boxes, scores, self._listing.chosen(found, self._export.size)))
        return answers

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        return list(next(self._export.run([picture], self._parts.raw)).values())
