"""Ultralytics' own `predict` on the checkpoint, to which the export's answers are held before anything else is."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.comparing.listed import Listed
from ...core.comparing.tolerances import SAME
from ...core.errors import Refused
from ...core.masks import cropped
from ...core.results import DetectionWithExtras, attach
from ...core.spec import MASKS
from ...core.steps.preprocess import normalise, place, prepare
from ...core.steps.selecting import Candidates
from ...detector import Detector
from ...detector.original import Answer, Original
from .child import run_worker

_FEWEST_CANDIDATES = 50  # the threshold is lowered until there are so many, so that an empty picture proves too


@dataclass(frozen=True)
class Predict:
    checkpoint: Path
    export: Original
    detector: Detector  # with `predict`'s own selection
    runtime: str
    picture_size = None

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        answers, spec = self.export.answer(pictures), self.detector.input
        thresholds = [self._threshold(answer) for answer in answers]
        given = {f"whole{number}": picture for number, picture in enumerate(pictures)}
        given |= {f"resized{number}": self._resized(picture) for number, picture in enumerate(pictures)}
        with tempfile.TemporaryDirectory(prefix="trtfit-") as scratch:
            folder = Path(scratch)
            shutil.copyfile(self.checkpoint, folder / "model.pt")
            np.savez(folder / "pictures.npz", **given)  # type: ignore[arg-type]
            run_worker(self.checkpoint, folder, "predict", size=(spec.width, spec.height), thresholds=thresholds)
            with np.load(folder / "found.npz") as found:
                for number, (picture, answer) in enumerate(zip(pictures, answers, strict=True)):
                    names = (
                        name for name in ("input", "boxes", "scores", "classes", "extras") if f"{name}{number}" in found
                    )
                    parts = {name: found[f"{name}{number}"] for name in names}
                    problem = self._input(parts, picture) or self._detections(
                        parts, picture, answer, thresholds[number]
                    )
                    if problem:
                        raise Refused(
                            f"verification failed against the `predict` of {self.runtime}: {problem}. No bundle was "
                            "written. Upgrade Ultralytics; or export to ONNX yourself, and convert that with --expect."
                        )
        return answers

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        return self.export.network_outputs(picture)

    def _threshold(self, answer: Answer) -> float:
        return min(float(np.sort(answer.scores.max(axis=1))[-_FEWEST_CANDIDATES:][0]), 0.25)

    def _resized(self, picture: np.ndarray) -> np.ndarray:
        """OpenCV rounds a resized pixel a little differently, which some networks amplify."""
        left, top, width, height = place(self.detector.input, picture.shape[1], picture.shape[0])
        planes = prepare(self.detector.input, picture)[:, top : top + height, left : left + width]
        return planes.transpose(1, 2, 0).astype(np.uint8)

    def _input(self, parts: Mapping[str, np.ndarray], picture: np.ndarray) -> str | None:
        spec = self.detector.input
        ours = normalise(spec, prepare(spec, picture))
        if ours.shape == parts["input"].shape and np.abs(ours - parts["input"]).max() <= 1.01 * max(spec.scale):
            return None
        return f"it prepares a {picture.shape[1]}x{picture.shape[0]} picture in another way than trtfit does"

    def _detections(
        self, parts: Mapping[str, np.ndarray], picture: np.ndarray, answer: Answer, threshold: float
    ) -> str | None:
        spec, columns = self.detector.input, parts["classes"].astype(int).tolist()
        rows = zip(parts["boxes"].tolist(), parts["scores"].tolist(), columns, strict=True)
        found = [DetectionWithExtras(tuple(box), score, column, "") for box, score, column in rows]
        if answer.carried and found:
            if "extras" not in parts:
                return f"it gives no {answer.carried.layout.kind}"
            kind = answer.carried.layout.kind
            attach(found, kind, [cropped(mask > 0) for mask in parts["extras"]] if kind == MASKS else parts["extras"])
        listed = Listed(found, columns, place(spec, picture.shape[1], picture.shape[0])[2:])
        selection = self.detector.selection._replace(score_threshold=threshold)
        return listed.difference(Candidates(answer.boxes, answer.scores), answer.carried, spec, selection, SAME)
