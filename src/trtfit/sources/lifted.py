"""What comes out of a reader."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..core.bundle.manifest import Claim
from ..core.errors import BadInput
from ..core.steps.gathering import Chosen
from ..core.steps.selecting import Candidates
from ..detector import Detector
from ..detector.original import Original
from .conventions import Conventions
from .head_file import HeadFile

LOWEST_SCORE = 0.01  # of a rehearsal's objects; above that of the anchors which hold none


@dataclass(frozen=True)
class Rehearsal:
    """What a model's own post-processing makes of made-up trunk outputs."""

    raw: list[np.ndarray]
    chosen: Chosen
    window: tuple[float, float, float, float]  # see `preprocess.window`
    table: Candidates | None = None  # what the steps make of `raw`, where the detector's head alone does not


@dataclass(frozen=True)
class Lifted:
    """A detector, and the means to prove it. Its selection is the model's own, or its family's."""

    detector: Detector
    original: Original
    claims: tuple[Claim, ...] = ()  # those marked "proved" are shown only once verification has passed
    graph: ir.Model | None = None  # the whole model as it was read, where it is ONNX, to say what was wrong with it
    rehearse: Callable[[np.random.Generator], list[Rehearsal]] | None = None  # where the model holds its own NMS
    conventions: Conventions | None = None  # where the file does not state them
    head: str | None = None  # how its outputs were read, in words, where the file does not state that either
    other_heads: tuple[str, ...] = ()  # those that the graph does not contradict
    head_file: HeadFile | None = None  # where one describes the head
    # What the source itself settles: topics of `Conventions.statements`, "threshold" and "head".
    stated: frozenset[str] = frozenset()
    at_own_size: "Lifted | None" = None  # where --size had its graph made again, which `original` then runs


@dataclass(frozen=True)
class Unknown:
    """An ONNX model that is no known detector, as it was read."""

    model: ir.Model
    reason: str
    heads: tuple[str, ...] = ()  # those that --head would take
    # Where the ONNX is itself a translation: refuses unless the source agrees with it on these inputs, and says so.
    confirm: Callable[[dict[str, np.ndarray]], Claim] | None = None


class Undecided(BadInput):
    """The outputs fit several families."""

    def __init__(self, message: str, heads: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.heads = heads
