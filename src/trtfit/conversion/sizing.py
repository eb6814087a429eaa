"""Fitting a network to the camera: what another size changes, and the advice to use one."""

import math
from collections.abc import Sequence
from dataclasses import replace

from .. import sources
from ..core.bundle.manifest import Claim
from ..core.errors import TrtfitError
from ..core.spec import InputSpec, Selection
from ..core.steps.preprocess import place, to_picture
from ..core.steps.selecting import Candidates
from ..detector.original import Answer
from ..sources.lifted import Lifted
from ..verify import gate
from ..verify.detections import Case
from ..verify.pictures import BUILT_IN
from .options import Options

_STEPS = (32, 64)  # the coarsest cells that detectors have
_WORTH_IT = 0.15  # of the pixels


def cost_of_size(lifted: Lifted, cases: Sequence[Case], selection: Selection) -> list[Claim]:
    """No original exists at the new size, so all that can be said is how its answers differ from those at the old."""
    if lifted.at_own_size is None:
        return []
    own, before, after = _users(cases), lifted.at_own_size.detector.input, lifted.detector.input
    answers = lifted.at_own_size.original.answer([case.picture for case in own]) if own else []
    exact = [_in_fractions(answer, before, case.size) for answer, case in zip(answers, own, strict=True)]
    loss = gate.loss(exact, [_in_fractions(case.answer, after, case.size) for case in own], selection)
    old, new = (f"{spec.width}x{spec.height}" for spec in (before, after))
    text = f"the network was exported for {old}, and is made again for {new}; "
    if loss is None:
        return [Claim("approximate", text + "give --images that show what it detects, to measure what that changes")]
    return [Claim("approximate", text + f"that changes {loss:.1f}% of its detections on {len(own)} pictures")]


def advice(spec: InputSpec, cases: Sequence[Case], options: Options) -> str | None:
    """Where the user's pictures are alike in shape, and the network would spend its time on their padding."""
    used = [place(spec, *case.size) for case in _users(cases)]
    if options.source.hints.size or spec.fit != "letterbox" or len(used) < 2:
        return None
    width, height = max(each.width for each in used), max(each.height for each in used)
    for step in _STEPS:
        size = step * math.ceil(width / step), step * math.ceil(height / step)
        saved = 1 - size[0] * size[1] / (spec.width * spec.height)
        if saved >= _WORTH_IT and _takes(options, size):
            command = options.command.changed("--size", f"{size[0]}x{size[1]}")
            return f"For pictures of the shape of yours, this leaves the network {saved:.0%} less work:\n  {command}"
    return None


def _takes(options: Options, size: tuple[int, int]) -> bool:
    source = options.source
    if sources.kind(source.model) == "checkpoint":  # which is exported at any size, but slowly
        return True
    try:
        return isinstance(sources.read(source.model, replace(source.hints, size=size)), Lifted)
    except TrtfitError:
        return False


def _users(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if not case.name.startswith(BUILT_IN)]


def _in_fractions(answer: Answer, spec: InputSpec, size: tuple[int, int]) -> Candidates:
    """With boxes in fractions of the picture, and not of the network's input."""
    return Candidates(to_picture(spec, answer.boxes, *size) / (size * 2), answer.scores)
