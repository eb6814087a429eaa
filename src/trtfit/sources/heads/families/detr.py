"""Detection transformers, which give a box for each of their queries and need no NMS."""

from dataclasses import replace

from ....detector.head.description import Activation, Boxes, Head, Scores
from ....graph.edit import static_shape
from ...conventions import IMAGENET_MEAN, IMAGENET_STD, Conventions
from ..evidence import Evidence
from ..family import Family, with_background
from ..table import Table

_PILLOW_AND_IMAGENET = Conventions(mean=IMAGENET_MEAN, std=IMAGENET_STD, antialias=True, iou_threshold=None)
_BOXES = Boxes((1,), coding="centre_size", units="fractions")


def _could_be_queries(found: Evidence) -> bool:
    listed = found.ranking or found.best_class
    bounded = listed or found.boxes_are_squashed or _shows_rf_detr(found)  # which scales its proposals instead
    return found.cells is None and not found.boxes.transposed and bool(bounded)


def _read_softmax(found: Evidence) -> Table | None:
    """One class is "no object"."""
    if not _could_be_queries(found) or found.ranking or found.best_class or len(found.scores) < 2:
        return None
    if not (found.scores_are_logits or found.adds_up(found.scores)) or found.boxes_are_ordered:
        return None
    if found.boxes_rest_alike and not found.in_layer_order(found.boxes):
        return None
    head = Table(found.boxes, found.scores, False, (1, 1), activation="softmax" if found.scores_are_logits else "none")
    return with_background(found, head, usually_first=False)


def _read_sigmoid(found: Evidence) -> Table | None:
    if not _could_be_queries(found) or not (found.scores_are_logits or found.all_probabilities):
        return None
    if found.box_extent is None or not found.in_layer_order(found.scores) or found.adds_up(found.scores):
        return None
    if found.scores_are_logits and len(found.scores) > 1 and _has_no_object(found):
        return None
    activation: Activation = "sigmoid" if found.scores_are_logits else "none"
    return Table(found.boxes, found.scores, found.boxes_are_ordered, found.box_extent, found.factor, activation)


def _has_no_object(found: Evidence) -> bool:
    """Without reference points it is the first DETR, and its logits are for a softmax."""
    return _shows_detr(found) and found.usual_winner == len(found.scores) - 1


def _shows_detr(found: Evidence) -> bool:
    """Its successors all predict boxes relative to reference points, and score with a sigmoid."""
    return (
        found.has_queries and found.boxes_rest_alike and len(found.tail.inputs) == 2 and not found.count("GridSample")
    )


def _shows_rt_detr(found: Evidence) -> bool:
    """Deformable attention from chosen queries, over a feature pyramid, on a backbone that starts with 3x3 filters."""
    first = next((node for node in found.model.graph if node.op_type == "Conv"), None)
    small_filters = first is not None and (static_shape(first.inputs[1]) or ())[2:] == (3, 3)
    return found.has_queries and small_filters and all(map(found.count, ("GridSample", "TopK", "Resize")))


def _shows_rf_detr(found: Evidence) -> bool:
    """Deformable attention from chosen queries, on a vision transformer, which starts by cutting patches."""
    first = next((node for node in found.model.graph if node.op_type == "Conv"), None)
    if first is None or not found.has_queries or not all(map(found.count, ("GridSample", "TopK"))):
        return False
    filters = (static_shape(first.inputs[1]) or ())[2:]
    return min(filters) >= 8 and filters == tuple(first.attributes.get_ints("strides", ()))


DETR = Family(
    "detr",
    "DETR",
    replace(_PILLOW_AND_IMAGENET, score_threshold=0.5, best_class_only=True),
    'boxes of 0..1, and logits for a softmax that ends with "no object"',
    _read_softmax,
    _shows_detr,
    Head(_BOXES, Scores((0,), activation="softmax", background="last")),
)
RT_DETR = Family(
    "rt-detr",
    "RT-DETR",
    Conventions(iou_threshold=None),
    "boxes of 0..1, and a sigmoid for each class",
    _read_sigmoid,
    _shows_rt_detr,
    Head(_BOXES, Scores((0,), activation="sigmoid")),
)
RF_DETR = Family(
    "rf-detr",
    "RF-DETR",
    replace(_PILLOW_AND_IMAGENET, antialias=False),
    "boxes of 0..1, and a sigmoid for each class, from a vision transformer",
    lambda found: _read_sigmoid(found) if _shows_rf_detr(found) else None,
    _shows_rf_detr,
    Head(replace(_BOXES, outputs=(0,)), Scores((1,), activation="sigmoid")),
)
# Conditional and Deformable DETR: nothing in their outputs tells them from RT-DETR, which takes other pixels.
DEFORMABLE_DETR = Family(
    "deformable-detr",
    "Deformable DETR",
    _PILLOW_AND_IMAGENET,
    "boxes of 0..1, and a sigmoid for each class, on pictures with ImageNet's normalisation",
    _read_sigmoid,
    lambda found: False,
    Head(_BOXES, Scores((0,), activation="sigmoid")),
)
