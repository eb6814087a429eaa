"""Reads detections that another run recorded: lines as `run --json` prints them, or COCO results."""

import json
import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import BadInput
from ..core.masks import cropped, from_run_lengths
from ..core.pictures import MAX_PIXELS
from ..core.results import DetectionWithExtras, attach
from ..core.spec import KEYPOINTS, MASKS, ROTATED, Detection
from ..sources.text import read_text

MAX_MEGABYTES = 256
_FORMS = (
    'Give a line for each picture as `trtfit run --json` prints it, {"image": "a.jpg", "detections": [{"box": [x1, y1, '
    'x2, y2], "score": 0.9, "class_id": 0}]}, or a COCO results list'
)
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


class Recording(NamedTuple):
    by_picture: dict[str, list[Detection]]  # by file name, or by COCO's image id
    coco: bool  # its class ids are then categories, which may be counted otherwise


def read_recording(path: Path) -> Recording:
    text = read_text(path, "file of detections", MAX_MEGABYTES)
    try:
        document = json.loads(text)
    except _DAMAGE:
        document = None
    if document is not None:
        whole = document if isinstance(document, list) else [document]
        entries = [(f"entry {number}", entry) for number, entry in enumerate(whole, 1)]
    else:
        entries = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    found: dict[str, list[Detection]] = {}
    coco = False
    for place, entry in entries:
        try:
            record = entry if document is not None else json.loads(entry)
            coco = "bbox" in record
            (_add_result if coco else _add_line)(found, record)
        except _DAMAGE as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:120]
            raise BadInput(f"{path}, {place}, cannot be read as detections: {problem}. {_FORMS}.") from None
    if not found:
        raise BadInput(f"{path} lists no picture. {_FORMS}.")
    return Recording(found, coco)


def finite(values: Sequence[Any], count: int) -> list[float]:
    """Raises ValueError or TypeError unless there are that many numbers."""
    numbers = [float(value) for value in values]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(f"expected {count} numbers")
    return numbers


def _add_line(found: dict[str, list[Detection]], record: dict[str, Any]) -> None:
    name = PureWindowsPath(record["image"]).name  # which takes either kind of slash
    detections = [
        _with_extras(_detection(finite(one["box"], 4), one["score"], one["class_id"]), one)
        for one in record["detections"]
    ]
    if found.setdefault(name, detections) != detections:
        raise ValueError(f"an earlier line has other detections for a picture called {name}")


def _with_extras(plain: Detection, record: dict[str, Any]) -> Detection:
    detection = DetectionWithExtras(*plain)
    if points := record.get("keypoints"):
        attach([detection], KEYPOINTS, [np.array([finite(point, 3 if len(points[0]) > 2 else 2) for point in points])])
    elif record.get("rotated_box"):
        attach([detection], ROTATED, np.array([finite(record["rotated_box"], 5)]))
    elif mask := record.get("mask"):
        height, width = map(int, finite(mask["size"], 2))
        if not (height > 0 and 0 < height * width <= MAX_PIXELS):
            raise ValueError(f"a mask is {width}x{height}")
        attach([detection], MASKS, [cropped(from_run_lengths((height, width), mask["counts"]))])
    return detection


def _add_result(found: dict[str, list[Detection]], record: dict[str, Any]) -> None:
    x, y, width, height = finite(record["bbox"], 4)
    detection = _detection([x, y, x + width, y + height], record["score"], record["category_id"])
    name = str(record["image_id"])
    if isinstance(record["image_id"], float):  # a list that went through NumPy has 139.0 for 139
        name = name.removesuffix(".0")
    found.setdefault(name, []).append(detection)


def _detection(box: list[float], score: Any, class_id: Any) -> Detection:
    (x1, y1, x2, y2), (score, class_id) = box, finite([score, class_id], 2)
    if not 0 <= score <= 1:
        raise ValueError(f"a score is {score:g}, and scores go from 0 to 1")
    if class_id % 1:
        raise ValueError(f"a class id is {class_id:g}, and not a whole number")
    if x2 < x1 or y2 < y1:
        raise ValueError("a box ends before it starts, so it is not x1, y1, x2, y2")
    return Detection((x1, y1, x2, y2), score, int(class_id), "")
