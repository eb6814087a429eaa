"""Tries the choice of detections on made-up scenes, which ordinary pictures seldom hold."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ..core.comparing import scenes
from ..core.comparing.matching import judge, sure_above
from ..core.comparing.tolerances import COPIED, DECODED
from ..core.spec import Selection
from ..core.steps.gathering import Chosen
from ..core.steps.selecting import Candidates
from ..detector import decoder
from ..lower.nms.stage import Task
from ..sources.lifted import LOWEST_SCORE, Lifted
from .detections import Mismatch, above
from .emitted import Emitted

_DEEP_HEAP = 5000  # for a form that states no cap

Reader = Callable[[dict[str, np.ndarray], int], Chosen]


def verify_reading(lifted: Lifted) -> None:
    """The lifted head and selection must allow just what the model's own post-processing chooses."""
    if lifted.rehearse is None:
        return
    detector = lifted.detector
    decode = decoder(detector.head, detector.trunk.graph.outputs)
    selection = detector.selection._replace(score_threshold=max(detector.selection.score_threshold, LOWEST_SCORE))
    for rehearsal in lifted.rehearse(np.random.default_rng(0)):
        boxes, scores = decode(rehearsal.raw)
        chosen = above(rehearsal.chosen, LOWEST_SCORE)
        difference = judge(Candidates(boxes[0], scores[0]), chosen, selection, DECODED, rehearsal.window)
        if difference is not None:
            raise Mismatch("made-up objects given to the model's own post-processing", difference)


def verify_stage(
    stage: ir.Model,
    task: Task,
    size: int,
    selection: Selection,
    cap: int | None,
    read: Reader,
    window: Sequence[float] | None,
) -> None:
    """The stage must choose rightly among up to `cap` candidates, in each place of a batch of that `size`."""
    emitted = Emitted(stage) if len(stage.graph) else None
    for batch in scenes.batches(selection, task.classes, task.rows, (cap or _DEEP_HEAP) - 2, size):
        inputs = {value.name or "": data for value, data in zip(stage.graph.inputs, batch, strict=True)}
        outputs = inputs | (emitted(inputs) if emitted else {})
        for place, given in enumerate(map(Candidates, *batch)):
            floor = sure_above(given.scores, selection, cap)
            difference = judge(given, read(outputs, place), selection, COPIED, window, floor)
            if difference is not None:
                raise Mismatch("made-up boxes given to the NMS stage", difference)
