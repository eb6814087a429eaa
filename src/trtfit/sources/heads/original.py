"""The user's ONNX model as it is, in ONNX Runtime, with its family's post-processing in NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.spec import InputSpec
from ...core.steps.gathering import Chosen
from ...core.steps.preprocess import normalise, prepare
from ...detector import Answer
from ...graph.edit import cut
from ...graph.evaluate import Session
from ..arithmetic import corners
from .best_class import BestClass
from .picture import PictureInput
from .ranking import Ranking
from .table_head import TableHead


@dataclass(frozen=True)
class OnnxOriginal:
    picture: PictureInput
    spec: InputSpec
    head: TableHead
    ranking: Ranking | None
    best_class: BestClass | None
    order: np.ndarray | slice  # its rows, as the lifted head lists them
    runtime = "ONNX Runtime"
    picture_size = None

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        graph = self.picture.model.graph
        names = {value.name for value in self.head.tensors}  # behind a TopK, they are not among its outputs
        inner = [value for node in graph for value in node.outputs if value.name in names]
        session = Session(cut(self.picture.model, list(graph.inputs), list(dict.fromkeys([*graph.outputs, *inner]))))
        answers = []
        for picture in pictures:
            results = session(self.picture.feeds(normalise(self.spec, prepare(self.spec, picture))))
            tensors = dict(zip(session.outputs, results, strict=True))
            boxes, scores, _ = self.head.compute(tensors)
            if self.best_class:  # the model's own word on each box's best score counts, not trtfit's
                _, best, labels = (part.of(tensors[part.value.name or ""]) for part in self.best_class.listed)
                scores = np.minimum(scores, best)
                np.put_along_axis(scores, labels.astype(int), best, axis=1)
            answers.append(Answer(boxes[self.order], scores[self.order], self._listed(tensors)))
        return answers

    def _listed(self, tensors: Mapping[str, np.ndarray]) -> Chosen | None:
        if self.ranking is None:
            return None
        boxes, scores, classes = (part.of(tensors[part.value.name or ""]) for part in self.ranking.listed)
        if not (self.head.corners or self.ranking.makes_corners):
            boxes = corners(boxes)
        return Chosen(boxes / np.array(self.head.extent * 2, np.float32), scores.ravel(), classes.ravel().astype(int))
