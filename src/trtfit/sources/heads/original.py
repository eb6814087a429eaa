"""The user's ONNX model as it is, in ONNX Runtime, with its family's post-processing in NumPy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.results import hulls
from ...core.spec import InputSpec
from ...core.steps.gathering import Chosen
from ...core.steps.preprocess import normalise, prepare
from ...detector.head import in_numpy
from ...detector.head.binding import BoundHead
from ...detector.original import Answer
from ...graph.edit import cut
from ...graph.evaluate import Session
from .best_class import BestClass
from .picture import PictureInput
from .ranking import Ranking


@dataclass(frozen=True)
class OnnxOriginal:
    picture: PictureInput
    spec: InputSpec
    head: BoundHead  # reads the tensors in which the model's own decoding ends
    trunk_outputs: tuple[str, ...]  # which may come earlier
    ranking: Ranking | None = None
    best_class: BestClass | None = None
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))  # its rows, as the lifted head lists them
    runtime = "ONNX Runtime"
    picture_size = None

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        return [self.read(tensors) for tensors in self.run(pictures, self.head.outputs)]

    def read(self, tensors: Mapping[str, np.ndarray]) -> Answer:
        raw = [tensors[name] for name in self.head.outputs]
        (boxes, scores), carried = in_numpy.decode(self.head, raw), in_numpy.decode_extras(self.head, raw)
        if self.best_class:  # the model's own word on each box's best score counts, not trtfit's
            _, best, labels = (part.of(tensors[part.value.name or ""]) for part in self.best_class.listed)
            scores = np.minimum(scores, best)
            np.put_along_axis(scores, labels.astype(int), best, axis=1)
        return Answer(boxes[self.order], scores[self.order], self._listed(tensors), carried and carried.of(self.order))

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        tensors = next(self.run([picture], self.trunk_outputs))
        return [tensors[name] for name in self.trunk_outputs]

    def run(self, pictures: Sequence[np.ndarray], names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        """For each picture, the model's outputs and those tensors, which need not be among them."""
        graph = self.picture.model.graph
        inner = [value for node in graph for value in node.outputs if value.name in names]
        session = Session(cut(self.picture.model, list(graph.inputs), list(dict.fromkeys([*graph.outputs, *inner]))))
        for picture in pictures:
            results = session(self.picture.feeds(normalise(self.spec, prepare(self.spec, picture))))
            yield dict(zip(session.outputs, results, strict=True))

    def _listed(self, tensors: Mapping[str, np.ndarray]) -> Chosen | None:
        if self.ranking is None:
            return None
        boxes, scores, classes = (part.of(tensors[part.value.name or ""]) for part in self.ranking.listed)
        written = self.head.description.boxes
        if self.head.description.angle:  # the list's last column
            angles = tensors[self.ranking.listed.boxes.value.name or ""][0, :, -1:]
            boxes = hulls(np.hstack([boxes, angles]))
        elif not (written.coding == "corners" or self.ranking.makes_corners):
            boxes = in_numpy.corners(boxes)
        extent = np.array(self.head.size * 2 if written.units == "pixels" else 1, np.float32)
        return Chosen(boxes / extent, scores.ravel(), classes.ravel().astype(int))
