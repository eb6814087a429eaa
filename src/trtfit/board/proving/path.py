"""Proves the way that frames take in `run`: resizing, the engine, NMS, and back to the frame's own pixels."""

from typing import Any, Callable, List, Optional, Sequence

import numpy as np

from ...core.bundle.graph_outputs import Tensors, as_emitted
from ...core.bundle.manifest import Manifest, Variant
from ...core.comparing import scenes
from ...core.comparing.extras import InPicture
from ...core.comparing.matching import judge, sources, sure_above
from ...core.comparing.tolerances import COPIED, COPIED_AS_HALF, DETECTIONS, Tolerance
from ...core.results import to_arrays, with_something_shown
from ...core.spec import ROTATED, Detection, Selection
from ...core.steps.extras import rotated_of
from ...core.steps.gathering import Chosen, choose
from ...core.steps.preprocess import prepare, to_pixels
from ...core.steps.selecting import Candidates
from ..runtime.loaded import LoadedDetector
from ..runtime.pipeline import Pipeline, needs_own_nms
from .places import patterns
from .suppression import CANDIDATES
from .table import Table, table_of

_DEEP_HEAP = 2500  # more than the NMS kernel sorts in shared memory
_CANDIDATE_COUNTS = (8, 100, 1000)

NetworkCheck = Callable[[bool, Table], Optional[str]]  # first, whether it was the probe


class PathProof:
    """`frames` are the decoy and the probe's picture. Each check gives None, or what is wrong."""

    def __init__(
        self,
        manifest: Manifest,
        variant: Variant,
        precision: str,
        frames: Sequence[np.ndarray],
        network: NetworkCheck,
        halved: bool = False,
    ) -> None:
        assert manifest.input and manifest.selection and manifest.classes
        self._manifest, self._variant, self._precision = manifest, variant, precision
        self._spec, self._selection, self._classes = manifest.input, manifest.selection, manifest.classes
        self._frames, self._network = frames, network
        planes = [prepare(self._spec, frame) for frame in (*frames, frames[False][..., [1, 1, 1]])]
        *self._planes, self._grey_planes = [each.astype(np.float16) if halved else each for each in planes]
        self._answers: dict = {}  # by frame, the `Table` that the pipeline last had for it

    def check(self, pipeline: Pipeline) -> Optional[str]:
        checks = self._batches, self._arrays, self._formats, self._scenes, self._stream
        return next(filter(None, (check(pipeline) for check in checks)), None)

    def thresholds(self, pipeline: Pipeline) -> Optional[str]:
        """After `check`. A fused pipeline drops rows before it has decoded them, so some must lie on either side."""
        pattern, scores = patterns(self._variant.batch.max)[0], np.sort(self._answers[True][0].scores, axis=None)
        for count in _CANDIDATE_COUNTS:
            selection = self._selection._replace(score_threshold=max(float(scores[-min(count, len(scores))]), 0))
            pipeline.select_by(selection)
            pipeline.start([self._frames[is_probe] for is_probe in pattern])
            found, tensors = pipeline.finish(), pipeline.tensors()
            for item, is_probe in enumerate(pattern):
                problem = self._detections(found[item], self._answer(tensors, item), is_probe, selection, COPIED)
                if problem:
                    return "at a threshold of {:.3g}, {}".format(selection.score_threshold, problem)
        return None

    def _batches(self, pipeline: Pipeline) -> Optional[str]:
        """Arrays first, then frame buffers in OpenCV's order. A short batch comes last."""
        buffers = [pipeline.frame_buffer(frame.shape[1], frame.shape[0])[..., ::-1] for frame in self._frames]
        for buffer, frame in zip(buffers, self._frames):
            buffer[:] = frame
        full = patterns(self._variant.batch.max)
        runs = [(self._frames, False, pattern) for pattern in full] + [(buffers, True, pattern) for pattern in full[:2]]
        for frames, detach, pattern in runs + [(self._frames, False, [True])]:
            pipeline.start([frames[is_probe] for is_probe in pattern], detach)
            found, tensors = pipeline.finish(), pipeline.tensors()
            if len(found) != len(pattern):
                return "{} frames get {} answers".format(len(pattern), len(found))
            for item, is_probe in enumerate(pattern):
                self._answers[is_probe] = answer = self._answer(tensors, item)
                problem = _resizing(tensors["picture"][item], self._planes[is_probe], self._frames[is_probe])
                problem = problem or self._network(is_probe, answer)
                problem = problem or self._detections(found[item], answer, is_probe, self._selection, self._copied)
                if problem:
                    return problem
        return None

    def _arrays(self, pipeline: Pipeline) -> Optional[str]:
        """They are read from the same results as the detections are."""
        frame = self._frames[True]
        pipeline.start([frame])
        expected = to_arrays(with_something_shown(pipeline.finish()[0]), self._manifest.extras, frame.shape[:2])
        pipeline.start([frame])
        for name, data in vars(pipeline.finish_arrays()[0]).items():
            other = getattr(expected, name)
            if np.shape(data) != np.shape(other) or not _alike(data, other):
                return "as arrays, the {} are not those of the detections".format(name)
        return None

    def _formats(self, pipeline: Pipeline) -> Optional[str]:
        """Frames with one or four bytes to a pixel. Past the resizing, they take the same way as all others."""
        frame, planes = self._frames[False], self._planes[False]
        fourth = frame[::-1, ::-1, :1] ^ np.uint8(128)  # must never be taken for a colour
        bgrx = np.concatenate([frame[..., ::-1], fourth], axis=2)
        buffer = pipeline.frame_buffer(frame.shape[1], frame.shape[0], 4)
        buffer[:] = bgrx
        formats = (
            ("RGBA", np.ascontiguousarray(np.concatenate([frame, fourth], axis=2)), planes),
            ("BGRx", np.ascontiguousarray(bgrx)[..., 2::-1], planes),
            ("BGRx", buffer[..., 2::-1], planes),
            ("grey", frame[..., 1].copy(), self._grey_planes),
        )
        for name, picture, expected in formats:
            pipeline.start([picture])
            pipeline.finish()
            problem = _resizing(pipeline.tensors()["picture"][0], expected, frame)
            if problem:
                return "as {}, {}".format(name, problem)
        return None

    def _scenes(self, pipeline: Pipeline) -> Optional[str]:
        """The frames may show nothing to suppress. And under a lower --threshold, the runtime's own NMS takes over."""
        rows, classes = self._answers[True][0].scores.shape
        pattern = patterns(self._variant.batch.max)[0]
        pipeline.start([self._frames[is_probe] for is_probe in pattern])
        pipeline.finish()
        lower = self._selection._replace(score_threshold=self._selection.score_threshold / 2)
        layout, random = self._manifest.extras, np.random.RandomState(0)
        depth = scenes.ROTATED_HEAP if layout and layout.kind == ROTATED else _DEEP_HEAP
        for selection in [self._selection] + [lower] * (self._variant.nms != "none"):
            for boxes, scores in scenes.batches(selection, classes, rows, depth, len(pattern)):
                tensors = self._with_extras(random, boxes, scores) if layout else {"boxes": boxes, "scores": scores}
                if not needs_own_nms(self._manifest, self._variant, selection):
                    tensors.update(self._as_the_graph_gives(boxes, scores))
                for item, found in enumerate(pipeline.choose_again(tensors, selection)):
                    problem = self._detections(found, self._answer(tensors, item), pattern[item], selection, COPIED)
                    if problem:
                        return "on made-up boxes, " + problem
        return None

    def _stream(self, pipeline: Pipeline) -> Optional[str]:
        """Two batches are in flight at once. A smaller batch may get other kernels, so the numbers may differ."""
        order = [False, True, True, False, True] * self._variant.batch.opt
        answers = list(LoadedDetector(pipeline, "", "").stream(self._frames[is_probe] for is_probe in order))
        if len(answers) != len(order):
            return "a stream of {} frames gets {} answers".format(len(order), len(answers))
        tolerance = DETECTIONS[self._precision]
        for is_probe, found in zip(order, answers):
            problem = self._detections(found, self._answers[is_probe], is_probe, self._selection, tolerance)
            if problem:
                return "in a stream, " + problem
        return None

    def _answer(self, tensors: Tensors, item: int) -> Table:
        return table_of(tensors, item, self._manifest.extras)

    def _with_extras(self, random: np.random.RandomState, boxes: np.ndarray, scores: np.ndarray) -> Tensors:
        layout, _, prototypes = self._answers[True][1]
        tables = map(Candidates, boxes, scores)
        made = [
            scenes.with_extras(random, table, layout, np.shape(prototypes), self._spec, self._selection.iou_threshold)
            for table in tables
        ]
        roles = ("boxes", "scores", "extras") + ("prototypes",) * (prototypes is not None)
        return dict(zip(roles, map(np.stack, zip(*(table + carried[1:] for table, carried in made)))))

    @property
    def _copied(self) -> Tolerance:
        return COPIED if self._precision == "fp32" or self._variant.nms == "none" else COPIED_AS_HALF

    def _detections(
        self, found: List[Detection], answer: Table, is_probe: bool, selection: Selection, tolerance: Tolerance
    ) -> Optional[str]:
        (given, carried, *_), (height, width) = answer, self._frames[is_probe].shape[:2]
        columns = {pair: column for column, pair in enumerate(zip(*self._classes))}
        boxes = np.reshape([one.box for one in found], (-1, 4)) / ([width, height] * 2)
        if not ((boxes >= 0) & (boxes <= 1)).all() or (boxes[:, 2:] <= boxes[:, :2]).any():
            return "a detection is empty, or reaches outside the frame"
        scores = np.array([one.score for one in found])
        chosen = Chosen(boxes, scores, np.array([columns.get(one[2:], -1) for one in found], int))
        floor = 0.0
        if not needs_own_nms(self._manifest, self._variant, selection):
            floor = sure_above(given.scores, selection, CANDIDATES)
            selection = selection._replace(max_candidates=0, levels=())  # which no graph has
            if as_emitted(selection, self._variant.nms) != selection:  # its list is cut before a class's cap is applied
                listed = choose(*given, as_emitted(selection, self._variant.nms)).scores
                floor = max([floor] + listed[selection.max_detections - 1 :].tolist())
        in_frame = to_pixels(self._spec, given.boxes, width, height) / ([width, height] * 2)
        stretch = np.abs(to_pixels(self._spec, np.array([0, 0, 1, 1]), width, height) / ([width, height] * 2))
        tolerance = tolerance._replace(edge=tolerance.edge * (stretch[:2] + stretch[2:]).max())
        table, whole = Candidates(in_frame, given.scores), (0, 0, 1, 1)
        problem = judge(table, chosen, selection, tolerance, whole, floor, rotated=rotated_of(carried))
        if problem or not carried:
            return problem
        rows = sources(table, chosen, tolerance, whole)
        return InPicture(carried, self._spec, (width, height), tolerance).difference(found, rows)

    def _as_the_graph_gives(self, boxes: np.ndarray, scores: np.ndarray) -> Tensors:
        tensors = {
            tensor.role: np.zeros((len(boxes),) + tensor.shape[1:], tensor.dtype)
            for tensor in self._variant.outputs
            if tensor.role not in ("boxes", "scores", "proposals", "origins")
        }
        selection = as_emitted(self._selection, self._variant.nms)
        for item in range(len(boxes)):
            chosen = choose(boxes[item], scores[item], selection)
            tensors["count"][item] = count = min(len(chosen.scores), tensors["detection_scores"].shape[1])
            for role, part in zip(("detection_boxes", "detection_scores", "detection_classes"), chosen):
                tensors[role][item, :count] = part[:count]
        return tensors


def _alike(first: Optional[np.ndarray], second: Any) -> bool:
    """Two runs of one engine may round differently."""
    if first is None or first.dtype.kind in "iU":
        return np.array_equal(first, second) if first is not None else second is None
    if first.dtype == bool:
        return bool(np.count_nonzero(first != second) <= 0.01 * np.count_nonzero(first))
    return np.allclose(first, second, 1e-3, 1e-3)


def _resizing(planes: np.ndarray, expected: np.ndarray, frame: np.ndarray) -> Optional[str]:
    errors = np.abs(planes - expected)
    if errors.max() <= 1 and np.mean(errors > 0.01) < 0.001:  # a half may be rounded the other way
        return None
    return "a {1}x{0} frame is resized wrongly, by up to {2:.3g} of 255".format(*frame.shape[:2], errors.max())
