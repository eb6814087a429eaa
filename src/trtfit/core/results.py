"""What a user gets beyond four fields: detections that carry more, all of a picture's as arrays, and their JSON."""

import collections
from itertools import repeat
from typing import Any, Dict, Iterable, List, Optional, Sequence

import numpy as np

from .errors import BadInput
from .masks import to_run_lengths
from .spec import KEYPOINTS, MASKS, ROTATED, Detection, Extras

_ATTRIBUTES = {KEYPOINTS: "keypoints", ROTATED: "rotated_box", MASKS: "_bits"}


class DetectionWithExtras(Detection):
    """Still a tuple of four. A mask is kept as bits until it is asked for."""

    keypoints: Any = None
    rotated_box: Any = None
    _bits: Any = None
    _pixels: Any = None

    @property
    def mask(self) -> Any:
        if self._pixels is None and self._bits is not None:
            self._pixels = self._bits.paint(np.zeros(self._bits.size, bool))
        return self._pixels

    def _replace(self, **fields: Any) -> Any:
        changed = super()._replace(**fields)
        vars(changed).update(vars(self))
        return changed


def attach(detections: Sequence[DetectionWithExtras], kind: str, extras: Any) -> None:
    """`extras` has an item for each: an array [n, points, 2 or 3], an array [n, 5], or a list of `Mask`."""
    items = map(tuple, extras.tolist()) if kind == ROTATED else extras
    collections.deque(map(setattr, detections, repeat(_ATTRIBUTES[kind]), items), 0)  # a loop, at twice the speed


def bits_of(detection: Detection) -> Any:
    """Its `Mask`, or None."""
    return getattr(detection, "_bits", None)


def with_something_shown(detections: Iterable[Detection]) -> List[Detection]:
    """Without those whose mask is empty, as in Ultralytics."""
    return [one for one in detections if bits_of(one) is None or bits_of(one).shown]


def as_json(detection: Detection) -> Dict[str, Any]:
    record = dict(detection._asdict(), box=[round(edge, 3) for edge in detection.box], score=round(detection.score, 6))
    if detection.keypoints is not None:
        points = detection.keypoints.tolist()
        record["keypoints"] = [list(map(round, point, (3, 3, 6))) for point in points]
    if detection.rotated_box is not None:
        record["rotated_box"] = list(map(round, detection.rotated_box, (3, 3, 3, 3, 6)))
    if bits_of(detection) is not None:  # not `.mask`, which would keep a picture's worth of memory for each
        record["mask"] = to_run_lengths(bits_of(detection).paint(np.zeros(bits_of(detection).size, bool, "F")))
    return record


def corners(rotated: np.ndarray) -> np.ndarray:
    """[n, 4, 2] of rotated boxes [n, 5], clockwise from the one that is top left at an angle of 0."""
    cos, sin = np.cos(rotated[:, 4]), np.sin(rotated[:, 4])
    along, across = np.stack([cos, sin], 1) * rotated[:, 2:3] / 2, np.stack([-sin, cos], 1) * rotated[:, 3:4] / 2
    return rotated[:, None, :2] + np.stack([-along - across, along - across, along + across, across - along], axis=1)


def hulls(rotated: np.ndarray) -> np.ndarray:
    """The upright box [n, 4] around each rotated one, in the same units."""
    points = corners(rotated)
    return np.hstack([points.min(axis=1), points.max(axis=1)])


class Arrays:
    """One picture's detections, best first, in its own pixels. What the model does not give is None.

    `boxes` is float32 [n, 4]; `scores`, `class_ids` and `labels` are [n]; `keypoints` is [n, points, 2 or 3];
    `rotated_boxes` is [n, 5]; and `masks` is bool [n, height, width].
    """

    def __init__(self, boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, labels: np.ndarray) -> None:
        self.boxes, self.scores, self.class_ids, self.labels = boxes, scores, class_ids, labels
        self.keypoints: Optional[np.ndarray] = None
        self.rotated_boxes: Optional[np.ndarray] = None
        self.masks: Optional[np.ndarray] = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Arrays":
        """Those at an index, a slice or a bool array."""
        rows, some = np.atleast_1d(np.arange(len(self))[rows]), Arrays.__new__(Arrays)
        vars(some).update((name, None if data is None else data[rows]) for name, data in vars(self).items())
        return some

    def __repr__(self) -> str:
        parts = ("{} {}".format(name, list(data.shape)) for name, data in vars(self).items() if data is not None)
        return "Arrays({})".format(", ".join(parts))

    def to_supervision(self) -> Any:
        """As `supervision.Detections`. Rotated boxes and keypoints go into its `data`."""
        try:
            import supervision
        except ImportError:
            raise BadInput("supervision is not installed. Install it with: pip install supervision") from None
        data: Dict[str, Any] = {"class_name": self.labels}
        if self.rotated_boxes is not None:
            data["xyxyxyxy"] = corners(self.rotated_boxes)
        if self.keypoints is not None:
            data["keypoints"] = self.keypoints
        return supervision.Detections(self.boxes, self.masks, self.scores, self.class_ids, data=data)


def with_extras(arrays: Arrays, layout: Optional[Extras], extras: Any, size: Sequence[int]) -> Arrays:
    """`extras` is as for `attach`, and `size` the picture's height and width."""
    if layout and layout.kind == KEYPOINTS:
        shape = len(arrays), layout.width // layout.point_size, layout.point_size
        arrays.keypoints = np.array(extras, np.float32).reshape(shape)
    elif layout and layout.kind == ROTATED:
        arrays.rotated_boxes = np.array(extras, np.float32).reshape(len(arrays), 5)
    elif layout:
        arrays.masks = np.zeros((len(arrays), size[0], size[1]), bool)
        for mask, canvas in zip(extras, arrays.masks):
            mask.paint(canvas)
    return arrays


def to_arrays(detections: Sequence[Detection], layout: Optional[Extras], size: Sequence[int]) -> Arrays:
    boxes, scores, ids, labels = zip(*detections) if detections else ((),) * 4
    parts = np.array(scores, np.float32), np.array(ids, np.int64), np.array(labels, str)
    extras = [getattr(one, _ATTRIBUTES[layout.kind]) for one in detections] if layout else None
    return with_extras(Arrays(np.array(boxes, np.float32).reshape(-1, 4), *parts), layout, extras, size)
