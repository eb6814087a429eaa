"""The SSD head: anchors and box scales, found by running the graph's own decoder."""

from dataclasses import dataclass

import numpy as np

from ...detector.head.description import Activation, Boxes, Head, Priors, Scores
from ...graph.edit import cut, upstream
from ...graph.evaluate import Session
from .anatomy import Anatomy, NotUnderstood, shape_of

YX = [1, 0, 3, 2]  # TensorFlow puts y first
_ACTIVATIONS: dict[str, Activation] = {"Sigmoid": "sigmoid", "Softmax": "softmax"}


@dataclass(frozen=True)
class SsdCoding:
    """What was found, in TensorFlow's own terms, in which objects can be planted in the trunk's outputs."""

    anchors: np.ndarray  # [N, 4] centre y, centre x, height, width, in fractions of the input
    box_scales: tuple[float, ...]  # the encodings are divided by these
    columns: int  # of the raw scores
    activation: Activation
    logit_scale: float = 1.0  # the logits are divided by this
    background: bool = True  # column 0 is never reported
    clip: bool = False  # before NMS, as exports until 2018 do

    def describe(self) -> Head:
        """The trunk gives the encodings, then the scores."""
        x, y, width, height = (1 / self.box_scales[index] for index in YX)
        return Head(
            Boxes((0,), coding="offsets", variances=(x, y, width, height), axes="yx", clip=self.clip),
            Scores(
                (1,),
                activation=self.activation,
                temperature=self.logit_scale,
                background="first" if self.background else None,
            ),
            priors=Priors(table=tuple(map(tuple, self.anchors[:, YX].tolist())), units="fractions"),
        )

    def summary(self) -> str:
        scales = "/".join(f"{scale:g}" for scale in self.box_scales)
        return f"{len(self.anchors)} anchors, box scales {scales}, {self.activation} scores"

    def encode(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The encodings with which these anchors give `boxes` (x1, y1, x2, y2)."""
        wanted, anchors = _centred(boxes[:, YX]), self.anchors[rows]
        shifts, growth = (wanted[:, :2] - anchors[:, :2]) / anchors[:, 2:], np.log(wanted[:, 2:] / anchors[:, 2:])
        return np.hstack([shifts, growth]) * self.box_scales

    def raw_scores(self, scores: np.ndarray) -> np.ndarray:
        """The raw tensor that gives `scores` [N, columns]. Under softmax, column 0 takes up what is left of 1."""
        if self.activation == "none":
            return scores
        scores = np.clip(scores, 1e-12, 1 - 1e-6)
        if self.activation == "sigmoid":
            return np.log(scores / (1 - scores)) * self.logit_scale
        scores[:, 0] = np.maximum(1 - scores[:, 1:].sum(axis=1), 1e-12)
        return np.log(scores) * self.logit_scale


def read_head(anatomy: Anatomy) -> SsdCoding:
    decoder = Session(cut(anatomy.model, [anatomy.raw_boxes], [anatomy.boxes]))

    def decoded(code: float) -> np.ndarray:
        codes = np.full(shape_of(anatomy.raw_boxes), code, np.float32)
        return _centred(decoder({anatomy.raw_boxes.name or "": codes})[0].reshape(-1, 4).astype(np.float64))

    anchors, moved = decoded(0), decoded(1)
    if not (anchors[:, 2:] > 0).all() or not (moved > anchors).all():
        raise NotUnderstood("its boxes are not coded as offsets from anchors")
    steps = np.hstack([(moved[:, :2] - anchors[:, :2]) / anchors[:, 2:], np.log(moved[:, 2:] / anchors[:, 2:])])
    scales = tuple(float(f"{1 / step:.5g}") for step in np.median(steps, axis=0))
    boxes_in = (node.inputs[0] for node in anatomy.suppressors if node.inputs[0] is not None)
    clip = any(node.op_type in ("Max", "Clip") for node in upstream(boxes_in, [anatomy.boxes, anatomy.scores]))
    activation = _ACTIVATIONS[anatomy.activation.op_type] if anatomy.activation else "none"
    columns = shape_of(anatomy.raw_scores)[2]
    return SsdCoding(anchors.astype(np.float32), scales, columns, activation, _logit_scale(anatomy), clip=clip)


def _logit_scale(anatomy: Anatomy) -> float:
    logits = anatomy.activation.inputs[0] if anatomy.activation else None
    if logits is None or logits is anatomy.raw_scores:
        return 1.0
    ones = {anatomy.raw_scores.name or "": np.ones(shape_of(anatomy.raw_scores), np.float32)}
    return float(f"{1 / Session(cut(anatomy.model, [anatomy.raw_scores], [logits]))(ones)[0].flat[0]:.6g}")


def _centred(corners: np.ndarray) -> np.ndarray:
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
