"""The user's own model, to which a detector's answers are held."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..core.steps.extras import Carried
from ..core.steps.gathering import Chosen


class Answer(NamedTuple):
    """What a model makes of one picture, as the Decode step gives it."""

    boxes: np.ndarray  # [N, 4] before NMS
    scores: np.ndarray  # [N, C]
    chosen: Chosen | None = None  # the model's own detections; None where it holds no NMS
    carried: Carried | None = None  # of every row


class Original(Protocol):
    """The user's model, run by something other than trtfit's lowering."""

    @property
    def runtime(self) -> str:
        """What runs it, such as "ONNX Runtime"."""

    @property
    def picture_size(self) -> tuple[int, int] | None:
        """The one width and height at which it can be verified, if it has such a limit."""

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        """Runs RGB uint8 pictures [h, w, 3]."""

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        """Its tensors where the Network step ends. They are asked for only to say at which step a fault lies."""
