"""What goes into a reader, and what comes out."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..board.errors import BadInput
from ..board.manifest import Claim
from ..board.nms import Chosen
from ..board.spec import CHANNELS, FITS
from ..detector import MAX_SIDE, Detector, Original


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

    def __post_init__(self) -> None:
        for flag, word, known in (("--channels", self.channels, CHANNELS), ("--fit", self.fit, FITS)):
            if word not in (None, *known):
                raise BadInput(f"{flag} is {word!r}; choose from {', '.join(known)}.")
        if self.size is not None and not _all_within(self.size, 2, 1, MAX_SIDE):
            raise BadInput(f"--size takes WxH, each from 1 to {MAX_SIDE}.")
        if self.mean is not None and not _all_within(self.mean, 3, -1e6, 1e6):
            raise BadInput(f"--mean is {self.mean}; give three numbers on the pixels' scale of 0 to 255.")
        if self.std is not None and not _all_within(self.std, 3, 1e-6, 1e6):
            raise BadInput(f"--std is {self.std}; pixels are divided by it, so give three numbers above 0.")
        if self.fill is not None and not 0 <= self.fill <= 255:
            raise BadInput(f"--fill is {self.fill}; give a grey from 0 to 255.")


def _all_within(numbers: Sequence[float], count: int, low: float, high: float) -> bool:
    return isinstance(numbers, Sized) and len(numbers) == count and all(low <= number <= high for number in numbers)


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
