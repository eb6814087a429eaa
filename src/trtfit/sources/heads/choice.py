"""Decides which family a model is of: by what its graph shows, or by the user's word, and never by a guess."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from ...core.errors import BadInput
from ...graph.edit import static_shape
from .. import labels
from ..lifted import Undecided
from .columns import tables
from .evidence import Evidence
from .families import FAMILIES
from .family import Family, objectness_of
from .scoring import Objectness, Scoring
from .table import Table

_DESCRIBE = "describe its head with --head FILE (see `trtfit heads`)"
_OTHER_TASKS = {"segment": "masks", "pose": "keypoints", "obb": "angles"}  # as Ultralytics' metadata names them


class Reading(NamedTuple):
    family: Family
    head: Table
    found: Evidence

    @property
    def shown(self) -> bool:
        return objectness_of(self.found) is not Objectness.POSSIBLE and self.family.shows(self.found)

    @property
    def more_columns(self) -> int:
        if self.head.extra:
            return 0
        if self.found.ranking and self.found.ranking.more is not None:
            return len(self.found.ranking.more)
        return self.found.scoring.left_out if isinstance(self.found.scoring, Scoring) else 0

    @property
    def left_out(self) -> str | None:
        """What the model predicts besides boxes and scores."""
        if columns := self.more_columns:
            return f"{columns} more number{'s' * (columns > 1)} for each box"
        others = self.found.other_predictions
        if others:
            return f"the output {others[0].name!r}"
        return None if self.head.extra else _other_task(self.found.model)

    @property
    def objection(self) -> str | None:
        """Why the boxes and scores, though they can be read, would not be the model's detections."""
        found, count = self.found, len(self.head.class_ids)
        others = [table for value in found.other_predictions for table in tables(value)[:1]]
        if self.more_columns == 1 or (_other_task(found.model) == "angles" and not self.head.extra):
            return "it gives 1 more number for each box, which may be a rotated box's angle"
        if lone := next((each for each in others if (each.rows, len(each)) == (found.boxes.rows, 1)), None):
            return f"the output {lone.value.name!r} has a number for each box, which may be an objectness or an angle"
        apart = not (found.one_table or found.ranking or found.best_class)
        unread = [
            each for value in found.model.graph.outputs if value not in self.head.tensors for each in tables(value)
        ]
        if apart and len(found.scores) == 1 and any(each.rows == found.boxes.rows for each in unread):
            return "its scores are spread over several outputs, and the graph does not show how they combine"
        if twin := next((each for each in others if len(each) == found.boxes.width), None):
            return f"the output {twin.value.name!r} seems to hold more boxes. Export it with its levels joined"
        if not labels.agree(self.head.class_ids, found.model.metadata_props):
            return (
                f"its last layers give {count} class{'es' * (count > 1)}, and its metadata names {found.name_count}. "
                "If the names are stale, mend or remove them"
            )
        return None


class NoReading(NamedTuple):
    reason: str
    heads: tuple[str, ...] = ()  # those that the graph neither shows nor contradicts


def choose(
    model: ir.Model, evidence: Sequence[Evidence], name: str | None
) -> tuple[Reading, tuple[str, ...]] | NoReading:
    """The reading to go by, and the other heads that the graph allows; else why there is none."""
    readings = [
        Reading(family, head, found) for found in evidence for family in FAMILIES if (head := family.reading(found))
    ]
    readings.sort(key=lambda reading: (not reading.shown, reading.left_out is not None))
    objection = next(filter(None, (reading.objection for reading in readings)), None)
    readings = [reading for reading in readings if reading.objection is None]
    allowed = tuple(dict.fromkeys(reading.family.name for reading in readings))
    if name is not None:
        if name not in allowed:
            raise BadInput(_contradiction(model, name, readings, objection or _diagnosis(model, evidence)))
        return next(each for each in readings if each.family.name == name), tuple(set(allowed) - {name})
    shown = [reading for reading in readings if reading.shown]
    shown = [reading for reading in shown if reading.head.extra] or shown
    if len({reading.family.name for reading in shown}) == 1:
        first, left_out = shown[0].family, shown[0].left_out
        if left_out is None:
            return shown[0], tuple(name for name in allowed if name != first.name)
        reason = f"it is a {first.title} that also gives {left_out}, which trtfit does not recognise"
        return NoReading(f"{reason}. For its boxes alone, give --head {first.name}", (first.name,))
    plain = [reading for reading in shown or readings if reading.left_out is None]
    return _open_question(model, plain) if plain else NoReading(objection or _diagnosis(model, evidence))


def _open_question(model: ir.Model, readings: list[Reading]) -> NoReading:
    families = list(dict.fromkeys(reading.family for reading in readings))
    names = tuple(family.name for family in families)
    if objectness_of(readings[0].found) is Objectness.POSSIBLE:
        ways = {each.family.name: "an objectness" if each.head.objectness else "a class" for each in readings}
        choices = ", or ".join(f"--head {name} if it is {what}" for name, what in ways.items())
        return NoReading(f"the graph does not show whether its first score is an objectness. Give {choices}", names)
    if len(families) > 1:
        choices = "".join(f"\n  --head {family.name}: {family.layout}" for family in families)
        raise Undecided(
            f"the outputs ({_outputs(model)}) fit more than one family, and the graph does not show which it is. "
            f"Choose one:{choices}\n  --head none: no detector; keep its raw outputs",
            names,
        )
    like = f"its outputs are like a {families[0].title}'s, but the graph does not show that"
    return NoReading(f"{like}. If it is one, give --head {names[0]}", names)


def _contradiction(model: ir.Model, name: str, readings: list[Reading], otherwise: str) -> str:
    layout = next(family.layout for family in FAMILIES if family.name == name)
    start = f"--head {name} expects {layout}, and the outputs ({_outputs(model)}) are not that"
    if not readings:
        return f"{start}: {otherwise}. Leave --head out to keep them raw."
    others = ", ".join(dict.fromkeys(reading.family.name for reading in readings))
    return f"{start}: they have {describe(readings[0])}. They could be read as {others}."


def describe(reading: Reading) -> str:
    """What was seen of the head, in words."""
    head, found = reading.head, reading.found
    count, kind = len(head.class_ids), objectness_of(found)
    cells = "queries" if found.cells is None else "several boxes a cell" if found.anchored else "one box a cell"
    objectness = ", multiplied by an objectness" if head.objectness or kind is Objectness.FOLDED else ""
    extra = f", and {head.extra.kind}" if head.extra else ""
    background = f", and a background {head.background}" if head.background else ""
    return f"{cells}, as {head.coding}, with {count} class{'es' * (count > 1)}{objectness}{background}{extra}"


def _diagnosis(model: ir.Model, evidence: Sequence[Evidence]) -> str:
    if predicted := _other_task(model):
        return f"it gives {predicted}, in a way that trtfit does not recognise"
    if all(len(value.shape or ()) == 5 for value in model.graph.outputs):
        return (
            "its outputs look like the raw maps of a YOLOv5 or v7, whose anchors are not in the file. Export it with "
            f"its decoding (YOLOv7: --grid), or {_DESCRIBE}"
        )
    traced = [found for found in evidence if found.cells]
    if any(found.boxes_are_raw and found.all_probabilities for found in traced):
        cause = "its boxes are offsets from anchors that are not in the file"
        return f"{cause}. Export it with its box decoding, or {_DESCRIBE}"
    for found in (found for found in traced if found.grid):
        if isinstance(found.scoring, str):
            return found.scoring
        if not found.in_layer_order(found.scores.part(found.scoring.classes.start, found.scoring.classes.stop)):
            return "its class scores are not in the order of the layer that gives them"
    if any(not found.boxes_rest_alike and not found.grid and isinstance(found.scoring, Scoring) for found in traced):
        return "its boxes are neither x1, y1, x2, y2 nor centre and size, in pixels or fractions of its input"
    return f"its outputs fit no known head. If it is a detector, {_DESCRIBE}"


def _other_task(model: ir.Model) -> str | None:
    return _OTHER_TASKS.get(model.metadata_props.get("task", ""))


def _outputs(model: ir.Model) -> str:
    return ", ".join(f"{value.name} {list(static_shape(value) or '?')}" for value in model.graph.outputs[:6])
