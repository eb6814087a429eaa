"""Tries the choice of detections on made-up crowds, which ordinary pictures seldom hold."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ..board import compare
from ..board.nms import Chosen, select
from ..detector import decoder
from ..lower.nms.stage import Task
from ..scenes import crowd
from ..sources.lifted import Lifted
from .detections import Mismatch, above
from .emitted import Emitted

_LOWEST_SCORE = 0.01  # below the scenes' weakest object, above the anchors that hold none


def verify_reading(lifted: Lifted) -> None:
    """The lifted head and selection must choose as the model's own post-processing does."""
    if lifted.rehearse is None:
        return
    detector = lifted.detector
    decode = decoder(detector.head, detector.trunk.graph.outputs)
    selection = detector.selection._replace(score_threshold=max(detector.selection.score_threshold, _LOWEST_SCORE))
    for rehearsal in lifted.rehearse(np.random.default_rng(0)):
        boxes, scores = decode(rehearsal.raw)
        expected, found = above(rehearsal.chosen, _LOWEST_SCORE), select(boxes[0], scores[0], selection)
        difference = compare.after_nms(expected, found, selection, compare.SAME, rehearsal.window)
        if difference is not None:
            raise Mismatch("made-up objects given to the model's own post-processing", difference)


def verify_stage(stage: ir.Model, task: Task, read: Callable[[dict[str, np.ndarray], int], Chosen]) -> None:
    """The emitted stage must choose as greedy NMS does. `read` gives a picture's detections from its tensors."""
    size, rows, classes, selection = task.batch.tried, task.rows, task.classes, task.selection
    random = np.random.default_rng(0)
    boxes, scores = np.zeros((size, rows, 4), np.float32), np.zeros((size, rows, classes), np.float32)
    for picture in range(size):
        scene = crowd(random, classes, min(rows, 90, selection.max_detections))
        places = random.choice(rows, len(scene.boxes), replace=False)
        boxes[picture, places] = scene.boxes
        scores[picture, places, (scene.columns + 1) % classes] = scene.scores * (random.random(len(places)) < 0.1) / 2
        scores[picture, places, scene.columns] = scene.scores
    inputs = {value.name or "": data for value, data in zip(stage.graph.inputs, (boxes, scores), strict=True)}
    outputs = inputs | Emitted(stage)(inputs)
    for picture in range(size):
        found = read(outputs, picture)
        difference = compare.after_nms(
            select(boxes[picture], scores[picture], selection), found, selection, compare.SAME
        )
        if difference is not None:
            raise Mismatch("made-up boxes given to the NMS stage", difference)
