"""Holds an emitted detector to the original's answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..board import compare
from ..board.compare import SAME, Tolerance
from ..board.errors import Refused
from ..board.manifest import Batch
from ..board.nms import Chosen, select
from ..board.preprocess import prepare, window
from ..board.probe import Probe
from ..board.spec import InputSpec, Selection
from ..detector import Answer
from ..sources.lifted import Lifted
from .emitted import Emitted

_PROBE_ROWS = 64


class Mismatch(Refused):
    def __init__(self, place: str, difference: str) -> None:
        super().__init__(
            f"verification failed on {place}: {difference}. No bundle was written. If the model was edited after its "
            "export, convert the unedited one; otherwise this is a fault in trtfit, and worth reporting."
        )


@dataclass(frozen=True)
class Case:
    """A picture, and what the result must make of it."""

    name: str
    picture: np.ndarray
    answer: Answer
    expected: Chosen

    def probe(self) -> Probe:
        boxes, scores = self.answer.boxes, self.answer.scores
        rows = np.argsort(-scores.max(axis=1), kind="stable")[:_PROBE_ROWS]
        return Probe(self.picture, self.expected, rows, boxes[rows], scores[rows])


def ask_original(lifted: Lifted, pictures: Mapping[str, np.ndarray], selection: Selection) -> list[Case]:
    own = lifted.detector.selection
    # A higher threshold only drops the weakest; after any other change the original's own NMS is no guide.
    comparable = selection.score_threshold >= own.score_threshold and selection[1:] == own[1:]
    answers = lifted.original.answer(list(pictures.values()))
    return [
        Case(
            name,
            picture,
            answer,
            above(answer.chosen, selection.score_threshold)
            if answer.chosen is not None and comparable
            else select(answer.boxes, answer.scores, selection),
        )
        for (name, picture), answer in zip(pictures.items(), answers, strict=True)
    ]


def run_pictures(
    model: ir.Model, folder: Path | None, spec: InputSpec, pictures: Sequence[np.ndarray], batch: Batch
) -> list[dict[str, np.ndarray]]:
    """The outputs for each picture. Batches hold unlike pictures, so that a leak between them shows."""
    emitted, results = Emitted(model, folder), []
    size = max(batch.min, min(batch.max, 2))
    for start in range(0, len(pictures), size):
        group = [prepare(spec, picture) for picture in pictures[start : start + size]]
        fillers = [group[0][:, ::-1]] * (size - len(group))
        outputs = emitted({"picture": np.stack(fillers + group)})
        results += [{name: data[index] for name, data in outputs.items()} for index in range(len(fillers), size)]
    return results


def match(
    case: Case,
    outputs: Mapping[str, np.ndarray],
    spec: InputSpec,
    selection: Selection,
    candidates: int | None,
    tolerance: Tolerance = SAME,
) -> Chosen:
    """The result's detections, if they and its boxes and scores are the original's."""
    boxes, scores = outputs["boxes"], outputs["scores"]
    difference = compare.before_nms((case.answer.boxes, case.answer.scores), (boxes, scores), tolerance)
    if difference is None:
        found = detections_in(outputs, selection)
        floor = max(selection.score_threshold, _exact_above(scores, found, selection, candidates))
        difference = compare.after_nms(
            above(case.expected, floor),
            above(found, floor),
            selection._replace(score_threshold=floor),
            tolerance,
            window(spec, case.picture.shape[1], case.picture.shape[0]),
        )
    if difference is not None:
        raise Mismatch(case.name, difference)
    return found


def detections_in(outputs: Mapping[str, np.ndarray], selection: Selection) -> Chosen:
    """One picture's detections, as the runtime reports them."""
    if "num_detections" not in outputs:
        return select(outputs["boxes"], outputs["scores"], selection)
    count = outputs["num_detections"].item()
    boxes, scores, columns = (outputs[f"detection_{name}"][:count] for name in ("boxes", "scores", "classes"))
    within = np.tril(columns[:, None] == columns).sum(axis=1) <= selection.max_per_class
    return Chosen(boxes[within], scores[within], columns[within].astype(int))


def above(chosen: Chosen, threshold: float) -> Chosen:
    return Chosen(*(part[chosen.scores > np.float32(threshold)] for part in chosen))


def _exact_above(scores: np.ndarray, found: Chosen, selection: Selection, candidates: int | None) -> float:
    """The score under which a form's stated caps may lose detections."""
    if candidates is None:
        return 0.0
    pool = scores.max(axis=1) if selection.best_class_only else scores.ravel()
    floor = float(np.partition(pool, -candidates)[-candidates]) if len(pool) > candidates else 0.0
    class_full = len(found.columns) and np.bincount(found.columns).max() >= selection.max_per_class
    return max(floor, float(found.scores.min())) if class_full else floor
