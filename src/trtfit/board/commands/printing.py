"""How `run` prints the detections of a picture or a frame."""

import functools
import json
from typing import Any, Dict, Sequence

import numpy as np

from ...core.console import say
from ...core.results import as_json, bits_of
from ...core.spec import Detection

_PLAIN = '{"box": [%.3f, %.3f, %.3f, %.3f], "score": %.6f, "class_id": %d, "label": %s}'
_quoted = functools.lru_cache(maxsize=None)(json.dumps)


def print_json(origin: Dict[str, Any], detections: Sequence[Detection]) -> None:
    say('{}, "detections": [{}]}}'.format(json.dumps(origin)[:-1], ", ".join(map(_json_of, detections))))


def print_text(origin: Dict[str, Any], detections: Sequence[Detection]) -> None:
    where = "{source}, frame {frame}".format(**origin) if "frame" in origin else origin["image"]
    lines = ["{}: {} detection{}".format(where, len(detections) or "no", "" if len(detections) == 1 else "s")]
    width = max((len(detection.label) for detection in detections), default=0)
    for one in detections:
        line = "  {}  {:.3f}  [{:.0f}, {:.0f}, {:.0f}, {:.0f}]".format(one.label.ljust(width), one.score, *one.box)
        lines.append(line + _about_extras(one))
    say("\n".join(lines))


def _json_of(one: Detection) -> str:
    """For a plain box, the values of `as_json` in under half the time: printing can hold up a fast engine."""
    if type(one) is Detection:
        return _PLAIN % (*one.box, one.score, one.class_id, _quoted(one.label))
    return json.dumps(as_json(one))


def _about_extras(detection: Detection) -> str:
    if detection.keypoints is not None:
        return "  {} keypoints".format(len(detection.keypoints))
    if detection.rotated_box is not None:
        width, height, angle = detection.rotated_box[2:]
        return "  {:.0f}x{:.0f} at {:.0f} degrees".format(width, height, np.degrees(angle))
    mask = bits_of(detection)
    return "  mask of {} pixels".format(np.count_nonzero(mask.inside())) if mask else ""
