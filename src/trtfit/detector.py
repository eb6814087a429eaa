"""The small description that every source is lifted into, and that every target is lowered from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import onnx_ir as ir

from .core.spec import Classes, InputSpec, Selection
from .core.steps.gathering import Chosen
from .graph.builder import Builder
from .graph.evaluate import Session

MAX_SIDE = 8192
MAX_BATCH = 256


class Head(Protocol):
    """How the trunk's raw tensors become boxes and scores."""

    def decode(self, build: Builder, raw: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
        """Emits boxes [B, N, 4] (x1, y1, x2, y2 in fractions of the input) and scores [B, N, C] (0..1, no background).

        B may be dynamic: reshape with a leading 0, and let constants broadcast.
        """

    def describe(self) -> dict[str, Any]:
        """A few JSON values for the manifest and the report."""


def decoder(head: Head, like: Sequence[ir.Value]) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """Runs the head alone, from raw tensors of these types and shapes to boxes and scores."""
    raw = [ir.val(f"raw_{index}", value.dtype, value.shape) for index, value in enumerate(like)]
    graph = ir.Graph(raw, [], nodes=[], opset_imports={"": 13}, name="head")
    graph.outputs.extend(head.decode(Builder(graph, "decode/"), raw))
    session = Session(ir.Model(graph, ir_version=7))
    return lambda tensors: session({value.name or "": data for value, data in zip(raw, tensors, strict=True)})


@dataclass(frozen=True)
class Detector:
    family: str
    input: InputSpec
    trunk: ir.Model  # takes normalised float32 [1, 3, height, width]; folded, every shape static
    head: Head
    selection: Selection
    classes: Classes


class Answer(NamedTuple):
    """What a model makes of one picture, in the units of `Head.decode`."""

    boxes: np.ndarray  # [N, 4] before NMS
    scores: np.ndarray  # [N, C]
    chosen: Chosen | None = None  # the model's own detections; None where it holds no NMS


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
