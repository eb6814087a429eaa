"""TensorRT's NMS plugins in NumPy, from their documented behaviour, so that graphs with them run without a GPU.

Each takes the node's attributes and its inputs, and gives the plugin's outputs. They share no suppression code
with `core.steps`, which they are compared with.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.steps.selecting import iou

_EFFICIENT_CANDIDATES = 5000


def efficient_nms(fields: Mapping[str, Any], boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    boxes = boxes.reshape(*scores.shape[:2], 4)
    if fields["box_coding"]:
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], axis=-1)
    if fields["score_activation"]:
        scores = 1 / (1 + np.exp(-scores))
    found = []
    for own_boxes, own_scores in zip(boxes, scores, strict=True):
        pairs = np.argwhere(own_scores >= np.float32(fields["score_threshold"]))
        pairs = _best_first(pairs[pairs[:, 1] != fields["background_class"]], own_scores)[:_EFFICIENT_CANDIDATES]
        kept: list[np.ndarray] = []
        for row, column in pairs:
            rivals = [other for other, its in kept if its == column or fields.get("class_agnostic", 0)]
            if not (iou(own_boxes[row], own_boxes[rivals]) >= np.float32(fields["iou_threshold"])).any():
                kept.append(np.array([row, column]))
            if len(kept) == fields["max_output_boxes"]:
                break
        found.append(np.reshape(kept, (-1, 2)).astype(int))
    count, boxes, scores, classes = _padded(found, boxes, scores, fields["max_output_boxes"], padding_class=0)
    return [count[:, None], boxes, scores, classes.astype(np.int32)]


def batched_nms(fields: Mapping[str, Any], boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    boxes = boxes[:, :, 0]
    if not fields["isNormalized"]:
        raise NotImplementedError("with isNormalized=0 the plugin's overlap is no true IoU, so trtfit never emits it")
    found = []
    for own_boxes, own_scores in zip(boxes, scores, strict=True):
        kept = []
        for column in sorted(set(range(fields["numClasses"])) - {fields["backgroundLabelId"]}):
            rows = np.flatnonzero(own_scores[:, column] > np.float32(fields["scoreThreshold"]))
            rows = rows[np.argsort(-own_scores[rows, column], kind="stable")][: fields["topK"]]
            for _ in range(fields["keepTopK"]):
                if not len(rows):
                    break
                kept.append((rows[0], column))
                rows = rows[1:][iou(own_boxes[rows[0]], own_boxes[rows[1:]]) <= np.float32(fields["iouThreshold"])]
        found.append(_best_first(np.reshape(kept, (-1, 2)).astype(int), own_scores)[: fields["keepTopK"]])
    shown = boxes.clip(0, 1) if fields["clipBoxes"] else boxes
    return _padded(found, shown, scores, fields["keepTopK"], padding_class=-1)


def batched_nms_dynamic(fields: Mapping[str, Any], boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    count, *rest = batched_nms(fields, boxes, scores)
    return [count[:, None], *rest]


def mmdeploy_nms(fields: Mapping[str, Any], boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """`BatchedNMS_TRT` under other names. It gives boxes with their scores, and classes."""
    names = {
        "numClasses": "num_classes",
        "backgroundLabelId": "background_label_id",
        "topK": "topk",
        "keepTopK": "keep_topk",
    }
    names |= {"scoreThreshold": "score_threshold", "iouThreshold": "iou_threshold", "clipBoxes": "clip_boxes"}
    own = {**fields, **{name: fields[theirs] for name, theirs in names.items()}}
    own["topK"] = own["topK"] if own["topK"] > 0 else scores.shape[1]
    _, boxes, scores, classes = batched_nms(own, boxes, scores)
    return [np.concatenate([boxes, scores[..., None]], axis=2), classes.astype(np.int32)]


PLUGINS: dict[str, Callable[[Mapping[str, Any], np.ndarray, np.ndarray], list[np.ndarray]]] = {
    "EfficientNMS_TRT": efficient_nms,
    "BatchedNMS_TRT": batched_nms,
    "BatchedNMSDynamic_TRT": batched_nms_dynamic,
    "TRTBatchedNMS": mmdeploy_nms,
}


def _best_first(pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return pairs[np.argsort(-scores[pairs[:, 0], pairs[:, 1]], kind="stable")]


def _padded(
    found: Sequence[np.ndarray], boxes: np.ndarray, scores: np.ndarray, size: int, padding_class: int
) -> list[np.ndarray]:
    out_boxes, out_scores = np.zeros((len(found), size, 4), np.float32), np.zeros((len(found), size), np.float32)
    out_classes = np.full((len(found), size), padding_class, np.float32)
    for picture, pairs in enumerate(found):
        rows, columns = pairs.T
        out_boxes[picture, : len(pairs)] = boxes[picture, rows]
        out_scores[picture, : len(pairs)] = scores[picture, rows, columns]
        out_classes[picture, : len(pairs)] = columns
    return [np.array([len(pairs) for pairs in found], np.int32), out_boxes, out_scores, out_classes]
