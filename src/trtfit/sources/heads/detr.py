"""Detection transformers, which give a box for each of their queries and need no NMS."""

from ...graph.edit import static_shape
from ..conventions import Conventions
from .evidence import Evidence
from .family import Family
from .table_head import TableHead

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def _could_be_queries(found: Evidence) -> bool:
    return not found.boxes.transposed and found.grid is None and bool(found.boxes_are_squashed or found.ranking)


def _read_softmax(found: Evidence) -> TableHead | None:
    """The last class is "no object"."""
    if not _could_be_queries(found) or found.ranking or len(found.scores) < 2:
        return None
    if not (found.scores_are_logits or found.scores_add_up):
        return None
    activation = "softmax" if found.scores_are_logits else None
    return TableHead(found.boxes, found.scores, False, (1, 1), activation=activation, background="last")


def _read_sigmoid(found: Evidence) -> TableHead | None:
    if not _could_be_queries(found) or not (found.scores_are_logits or found.all_probabilities):
        return None
    extent = found.size if found.boxes_are_large else (1, 1)
    activation = "sigmoid" if found.scores_are_logits else None
    return TableHead(found.boxes, found.scores, found.boxes_are_ordered, extent, activation=activation)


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


DETR = Family(
    "detr",
    "DETR",
    Conventions(mean=_IMAGENET_MEAN, std=_IMAGENET_STD, score_threshold=0.5, iou_threshold=None, best_class_only=True),
    'boxes of 0..1, and logits for a softmax that ends with "no object"',
    _read_softmax,
    _shows_detr,
)
RT_DETR = Family(
    "rt-detr",
    "RT-DETR",
    Conventions(iou_threshold=None),
    "boxes of 0..1, and a sigmoid for each class",
    _read_sigmoid,
    _shows_rt_detr,
)
# Conditional, Deformable and RF-DETR: nothing in their outputs tells them from RT-DETR, which takes other pixels.
DEFORMABLE_DETR = Family(
    "deformable-detr",
    "Deformable DETR",
    Conventions(mean=_IMAGENET_MEAN, std=_IMAGENET_STD, iou_threshold=None),
    "as rt-detr, but for pictures with ImageNet's normalisation",
    _read_sigmoid,
    lambda found: False,
)
