"""The detections of the user's own framework, which show whether a model is fed and read as it was meant to be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.comparing.listed import Listed
from ..core.comparing.row_by_row import edge_errors
from ..core.comparing.tolerances import FRAMEWORK
from ..core.errors import BadInput
from ..core.pictures import pictures_in, read_picture
from ..core.spec import Classes, Detection, InputSpec, Selection
from ..core.steps.extras import Carried
from ..core.steps.preprocess import steps
from ..core.steps.selecting import Candidates
from .pictures import MAX_PICTURES, spread
from .recorded import Recording, read_recording

_USUAL_CAP = 100  # a list this long may have been cut, as COCO's are
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}


@dataclass(frozen=True)
class Expected:
    """One picture."""

    path: Path
    size: tuple[int, int]
    detections: list[Detection]  # best first
    floor: float  # the framework lists everything above this score

    @property
    def clear(self) -> list[Detection]:
        return [one for one in self.detections if one.score >= self.floor]

    def difference(
        self, answer: Candidates, carried: Carried | None, spec: InputSpec, selection: Selection, ids: Sequence[int]
    ) -> str | None:
        """None if the framework's list is a right choice from this answer, which is in fractions of the input."""
        # Frameworks differ by up to a pixel of the input in how they undo padding, and some give whole pixels.
        shift = max((step + 1) / side for step, side in zip(steps(spec, *self.size), self.size, strict=True))
        loose = _with_room_for(selection._replace(score_threshold=0), len(self.detections))
        tolerance, floor = FRAMEWORK._replace(shift=shift), self.floor - 1e-6
        return self._listed(ids).difference(
            answer, carried, spec, loose, tolerance, floor, describe=self._describe(ids)
        )

    def distance(self, answer: Candidates, spec: InputSpec, ids: Sequence[int]) -> float:
        """How far each detection is from the nearest candidate, on average, whatever the NMS."""
        listed = self._listed(ids)
        boxes, scores = listed.in_picture(answer, spec)
        gaps = [
            (np.abs(scores[:, column] - score) + edge_errors(box.clip(0, 1), boxes.clip(0, 1)).clip(0, 1)).min()
            for box, score, column in zip(*listed.chosen, strict=True)
            if column >= 0
        ]
        return float(np.mean(gaps)) if gaps else 0.0

    def _listed(self, ids: Sequence[int]) -> Listed:
        columns = {number: column for column, number in enumerate(ids)}
        return Listed(self.clear, [columns.get(one.class_id, -1) for one in self.clear], self.size)

    def _describe(self, ids: Sequence[int]) -> Callable[[np.ndarray, float, int], str]:
        def describe(box: np.ndarray, score: float, column: int) -> str:
            pixels = ", ".join(f"{edge:.0f}" for edge in box * (self.size * 2))
            name = f"class {ids[column]}" if column >= 0 else "a class that the model lacks"
            return f"{name}, score {score:.3f}, box [{pixels}]"

        return describe


def _with_room_for(selection: Selection, listed: int) -> Selection:
    """A framework's cap on detections is its user's choice, and no convention of the model."""
    return selection._replace(
        max_detections=max(selection.max_detections, listed), max_per_class=max(selection.max_per_class, listed)
    )


@dataclass(frozen=True)
class Expectation:
    file: Path
    pictures: list[Expected]  # the most telling first
    coco: bool

    def numberings(self, classes: Classes) -> list[tuple[int, ...]]:
        """The ids that the file may give to the model's classes. COCO results count them as the data set does."""
        count = len(classes.ids)
        others = [tuple(sorted(set(range(1, 91)) - _UNUSED_COCO_IDS))] * (count == 80) + [tuple(range(1, count + 1))]
        return list(dict.fromkeys([classes.ids, *others * self.coco]))

    def from_score(self, threshold: float) -> "Expectation":
        """Weaker detections than the bundle will give need not match, unless there are no others."""
        lowest = min(threshold, max(one.score for each in self.pictures for one in each.detections) / 2)
        return replace(self, pictures=[replace(each, floor=max(each.floor, lowest)) for each in self.pictures])


def read_expectation(file: Path, images: Path) -> Expectation:
    recording = read_recording(file)
    pairs = _with_pictures(recording, images)
    if not pairs:
        name = next(iter(recording.by_picture))
        raise BadInput(
            f"{file} names none of the pictures in {images}; its first is {name}. Give --images their folder."
        )
    showing = [pair for pair in pairs if pair[1]]
    if not showing:
        raise BadInput(f"{file} has no detection on the pictures in {images}, so it can prove nothing. Use others.")
    chosen = spread(showing, MAX_PICTURES)
    chosen += spread([pair for pair in pairs if not pair[1]], MAX_PICTURES - len(chosen))
    lowest = min(one.score for listed in recording.by_picture.values() for one in listed)
    pictures = [_expected(file, path, listed, lowest) for path, listed in chosen]
    pictures.sort(key=lambda each: -sum(one.score for one in each.detections))
    return Expectation(file, pictures, recording.coco)


def _with_pictures(recording: Recording, images: Path) -> list[tuple[Path, list[Detection]]]:
    """COCO's image id is the picture's name without its suffix, or that as a number."""
    listed, folded = recording.by_picture, {name.casefold(): each for name, each in recording.by_picture.items()}
    pairs = []
    for path in pictures_in(images):
        digits = path.stem.rpartition("_")[2]
        names = [path.name, path.stem, digits.lstrip("0") or "0"] if recording.coco else [path.name]
        found = [listed[name] for name in names if name in listed]
        found += [folded[name.casefold()] for name in names if name.casefold() in folded]
        pairs += [(path, each) for each in found[:1]]
    return pairs


def _expected(file: Path, path: Path, listed: list[Detection], lowest: float) -> Expected:
    height, width = read_picture(path).shape[:2]
    if listed and max(max(one.box) for one in listed) <= 2 < min(width, height):
        raise BadInput(f"the boxes for {path.name} in {file} are fractions. Give them in the picture's own pixels.")
    listed = sorted(listed, key=lambda one: -one.score)
    return Expected(path, (width, height), listed, listed[-1].score if len(listed) >= _USUAL_CAP else lowest)
