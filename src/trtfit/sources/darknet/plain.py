"""The stand-in for OpenCV: the meaning of the detector's own steps, so it cannot show a misread cfg."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.steps.preprocess import normalise, prepare
from ...detector import Detector
from ...detector.original import Answer
from ...detector.steps import Flow, meaning_of


@dataclass(frozen=True)
class PlainOriginal:
    detector: Detector
    runtime = "ONNX Runtime, on trtfit's own reading of the cfg"
    picture_size = None

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        return [Answer(*flow.table) for flow in self._run(pictures) if flow.table]

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        return list(next(self._run([picture])).tensors)

    def _run(self, pictures: Sequence[np.ndarray]) -> Iterator[Flow]:
        run, spec = meaning_of(self.detector.scoring), self.detector.input
        return (run(Flow([normalise(spec, prepare(spec, picture))[None]])) for picture in pictures)
