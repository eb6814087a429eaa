"""Runs the user's ONNX file, with its boxes and scores before NMS as two more outputs."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from ...detector import Answer
from ...graph.evaluate import Session
from .anatomy import Anatomy
from .head import YX
from .postprocessing import PostProcessing


class OnnxOriginal:
    runtime = "ONNX Runtime"

    def __init__(
        self, model: ir.Model, anatomy: Anatomy, post: PostProcessing, picture_size: tuple[int, int] | None, batch: int
    ) -> None:
        self.picture_size = picture_size
        self._model, self._post, self._batch = model, post, batch
        self._inner = [anatomy.boxes.name, anatomy.scores.name]

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        proto = ir.to_proto(self._model)
        _forget_shapes(proto.graph)
        declared = {output.name for output in proto.graph.output}
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._inner if name not in declared)
        session = Session(proto)
        return [self._one(session, picture) for picture in pictures]

    def _one(self, session: Session, picture: np.ndarray) -> Answer:
        head, source = self._post.head, self._model.graph.inputs[0]
        pixels = np.stack([picture] * self._batch).astype((source.dtype or ir.DataType.UINT8).numpy())
        outputs = session({source.name or "": pixels})
        boxes, scores = (outputs[session.outputs.index(name or "")] for name in self._inner)
        boxes = boxes.reshape(self._batch, -1, 4)[0][:, YX]
        scores = scores.reshape(self._batch, len(boxes), -1)[0, :, int(head.background) :]
        chosen = self._post.chosen(outputs, picture.shape[1], picture.shape[0])
        return Answer(boxes.clip(0, 1) if head.clip else boxes, scores, chosen)


def _forget_shapes(graph: onnx.GraphProto) -> None:
    """Graph editors leave the types and shapes from before the edit behind."""
    del graph.value_info[:]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _forget_shapes(attribute.g)
