"""Decides which family a model is of: by what its graph shows, or by the user's word, and never by a guess."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from ...board.errors import BadInput
from ...graph.edit import static_shape
from .detr import DEFORMABLE_DETR, DETR, RT_DETR
from .evidence import Evidence
from .family import Family
from .ssd import SSD
from .table_head import TableHead
from .yolov3 import YOLOV3
from .yolov4 import YOLOV4
from .yolov5 import YOLOV5
from .yolov8 import YOLOV8
from .yolov10 import YOLOV10
from .yolox import YOLOX

FAMILIES = (YOLOV3, YOLOV4, YOLOV5, YOLOV8, YOLOV10, YOLOX, SSD, DETR, RT_DETR, DEFORMABLE_DETR)
_OTHER_TASKS = {"segment": "masks", "pose": "keypoints", "obb": "angles"}  # as Ultralytics' metadata names them


class Reading(NamedTuple):
    family: Family
    head: TableHead
    found: Evidence

    @property
    def shown(self) -> bool:
        return self.family.shows(self.found)

    @property
    def left_out(self) -> str | None:
        """What the model predicts besides boxes and scores."""
        if columns := len(self.found.scores) - len(self.head.scores):
            return f"{columns} more number{'s' * (columns > 1)} for each box"
        others = self.found.other_predictions
        return f"the output {others[0].name!r}" if others else _other_task(self.found.model)


def choose(model: ir.Model, evidence: Sequence[Evidence], name: str | None) -> Reading | str:
    """The reading to go by; else why there is none."""
    readings = [
        Reading(family, head, found) for found in evidence for family in FAMILIES if (head := family.read(found))
    ]
    readings.sort(key=lambda reading: (not reading.shown, reading.left_out is not None))
    if name is not None:
        return _named(model, readings, name)
    shown = [reading for reading in readings if reading.shown]
    if len({reading.family.name for reading in shown}) == 1:
        if shown[0].left_out is None:
            return shown[0]
        family, head, found = shown[0]
        reason = f"it is a {family.title} that also gives {shown[0].left_out}, which trtfit does not decode"
        rotated = len(found.scores) - len(head.scores) == 1  # without their angle, such boxes mean nothing
        return reason if rotated else f"{reason}. For its boxes alone, give --head {family.name}"
    families = list(dict.fromkeys(reading.family for reading in shown or readings if reading.left_out is None))
    if len(families) > 1:
        choices = "".join(f"\n  --head {family.name}: {family.layout}" for family in families)
        raise BadInput(
            f"the outputs ({_outputs(model)}) fit more than one family, and the graph does not show which it is. "
            f"Choose one:{choices}\n  --head none: no detector; keep its raw outputs"
        )
    if families:
        title, name = families[0].title, families[0].name
        return f"its outputs are like a {title}'s, but the graph does not show that. If it is one, give --head {name}"
    return _diagnosis(model, evidence)


def _named(model: ir.Model, readings: list[Reading], name: str) -> Reading:
    for reading in readings:
        if reading.family.name == name:
            return reading
    layout = next(family.layout for family in FAMILIES if family.name == name)
    others = ", ".join(dict.fromkeys(reading.family.name for reading in readings if reading.left_out is None))
    way_out = f"They could be read as {others}" if others else "Leave --head out"
    raise BadInput(f"--head {name} expects {layout}, and the outputs ({_outputs(model)}) are not that. {way_out}.")


def _diagnosis(model: ir.Model, evidence: Sequence[Evidence]) -> str:
    if predicted := _other_task(model):
        return f"it gives {predicted}, which trtfit does not decode"
    if all(len(value.shape or ()) == 5 for value in model.graph.outputs):
        return (
            "its outputs look like the raw maps of a YOLOv5 or v7, whose anchors are not in the file. Export it with "
            "its decoding (YOLOv7: --grid)"
        )
    if any(found.boxes_are_raw and found.all_probabilities for found in evidence):
        return "its boxes are offsets from anchors that are not in the file. Export it with its box decoding"
    return "its outputs fit no known head"


def _other_task(model: ir.Model) -> str | None:
    return _OTHER_TASKS.get(model.metadata_props.get("task", ""))


def _outputs(model: ir.Model) -> str:
    return ", ".join(f"{value.name} {list(static_shape(value) or '?')}" for value in model.graph.outputs[:6])
