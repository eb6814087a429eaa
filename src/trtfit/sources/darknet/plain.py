"""The stand-in for OpenCV: trtfit's own reading of the layers in ONNX Runtime, and Darknet's box formulas in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...core.spec import InputSpec
from ...core.steps.preprocess import normalise, prepare
from ...detector import Answer
from ...graph.evaluate import Session
from ..arithmetic import corners, sigmoid, softmax
from .head import DarknetHead


@dataclass(frozen=True)
class PlainOriginal:
    trunk: ir.Model
    head: DarknetHead
    spec: InputSpec
    runtime = "ONNX Runtime, on trtfit's own reading of the cfg"
    picture_size = None

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        session = Session(self.trunk)
        feeds = ({"picture": normalise(self.spec, prepare(self.spec, picture))[None]} for picture in pictures)
        return [decode(self.head, session(feed)) for feed in feeds]


def decode(head: DarknetHead, layers: Sequence[np.ndarray]) -> Answer:
    """From each detection layer's input, [1, anchors * (5 + classes), rows, columns]."""
    boxes, scores = [], []
    for scale, layer in zip(head.scales, layers, strict=True):
        raw = layer.reshape(len(scale.anchors), -1, scale.rows, scale.columns).transpose(2, 3, 0, 1)
        squashed = raw if scale.coding == "new_coords" else sigmoid(raw)
        offsets = (squashed[..., :2] - 0.5) * scale.reach + 0.5
        x = (np.arange(scale.columns)[:, None] + offsets[..., 0]) / scale.columns
        y = (np.arange(scale.rows)[:, None, None] + offsets[..., 1]) / scale.rows
        with np.errstate(over="ignore"):
            growth = (2 * raw[..., 2:4]) ** 2 if scale.coding == "new_coords" else np.exp(raw[..., 2:4])
        boxes.append(np.concatenate([x[..., None], y[..., None], growth * scale.anchors], axis=-1).reshape(-1, 4))
        classes = softmax(raw[..., 5:]) if scale.coding == "region" else squashed[..., 5:]
        scores.append((classes * squashed[..., 4:5]).reshape(-1, scale.classes))
    return Answer(corners(np.concatenate(boxes)).astype(np.float32), np.concatenate(scores))
