"""What goes into a reader, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..board.manifest import Claim
from ..detector import Answer, Detector, Original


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
class Lifted:
    """A detector, and the means to prove it. Its selection is the model's own, or its family's."""

    detector: Detector
    original: Original
    claims: tuple[Claim, ...] = ()  # those marked "proved" are shown only once verification has passed
    graph: ir.Model | None = None  # the whole model as it was read, where it is ONNX, to say what was wrong with it
    # Where the model holds its own NMS: runs its post-processing alone on crowded, made-up head outputs.
    rehearse: Callable[[np.random.Generator], tuple[list[np.ndarray], Answer]] | None = None


@dataclass(frozen=True)
class Unknown:
    """An ONNX model that is no known detector, as it was read."""

    model: ir.Model
    reason: str
