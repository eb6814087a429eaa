"""What goes into a reader, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..board.manifest import Claim
from ..board.nms import Chosen
from ..detector import Detector, Original


@dataclass(frozen=True)
class Hints:
    """What the user said about things that a model file may not state."""

    size: tuple[int, int] | None = None  # width, height
    weights: str | None = None  # the other half of a Darknet pair
    head: str | None = None
    channels: str | None = None
    mean: tuple[float, float, float] | None = None  # network value = (pixel - mean) / std, on 0..255 pixels
    std: tuple[float, float, float] | None = None
    fit: str | None = None
    fill: float | None = None
    best_class_only: bool | None = None


@dataclass(frozen=True)
class Rehearsal:
    """What a model's own post-processing makes of made-up trunk outputs."""

    raw: list[np.ndarray]
    chosen: Chosen
    window: tuple[float, float, float, float]  # see `preprocess.window`


@dataclass(frozen=True)
class Lifted:
    """A detector, and the means to prove it. Its selection is the model's own, or its family's."""

    detector: Detector
    original: Original
    claims: tuple[Claim, ...] = ()  # those marked "proved" are shown only once verification has passed
    graph: ir.Model | None = None  # the whole model as it was read, where it is ONNX, to say what was wrong with it
    rehearse: Callable[[np.random.Generator], list[Rehearsal]] | None = None  # where the model holds its own NMS


@dataclass(frozen=True)
class Unknown:
    """An ONNX model that is no known detector, as it was read."""

    model: ir.Model
    reason: str
