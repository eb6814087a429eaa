"""The small description that every source is lifted into, and that every target is lowered from."""

from dataclasses import dataclass, replace
from typing import TypeVar

import onnx_ir as ir

from ..core.spec import Classes, Extras, InputSpec, Selection
from ..graph.edit import cut, shapes_by_name
from .head.binding import BoundHead, bind, by_name
from .head.description import Head
from .steps import Decode, Gather, Network, Select, Step

MAX_SIDE = 8192
MAX_BATCH = 256

_Kind = TypeVar("_Kind", bound=Step)


@dataclass(frozen=True)
class Detector:
    family: str
    input: InputSpec
    steps: tuple[Step, ...]  # from the prepared and normalised picture to its detections
    classes: Classes

    @property
    def trunk(self) -> ir.Model:
        """The network that takes the picture."""
        return self._all(Network)[0].model

    @property
    def head(self) -> BoundHead:
        """The one that gives the last table."""
        return self._all(Decode)[-1].head

    @property
    def extras(self) -> Extras | None:
        return self.head.extras

    @property
    def selection(self) -> Selection:
        return self._all(Select)[-1].selection

    @property
    def scoring(self) -> tuple[Step, ...]:
        """The steps up to the last table of boxes and scores."""
        return self.steps[: self.steps.index(self._all(Select)[-1])]

    @property
    def choosing(self) -> tuple[Step, ...]:
        """The steps from there on."""
        return self.steps[len(self.scoring) :]

    def selecting(self, selection: Selection) -> "Detector":
        return replace(self, steps=(*self.scoring, Select(selection), *self.choosing[1:]))

    def with_boxes_alone(self) -> "Detector":
        """Without its keypoints or masks, and without the layers that only those need."""
        head = replace(by_name(self.head), keypoints=None, masks=None)
        return replace(self, steps=one_stage(self.trunk, head, self.input, self.selection))

    def _all(self, kind: type[_Kind]) -> list[_Kind]:
        return [step for step in self.steps if isinstance(step, kind)]


def one_stage(trunk: ir.Model, head: Head, spec: InputSpec, selection: Selection) -> tuple[Step, ...]:
    """The steps of an SSD, a YOLO or a DETR. The trunk loses the outputs that the head does not read."""
    bound = bind(head, shapes_by_name(trunk.graph.outputs), (spec.width, spec.height))
    needed = [value for value in trunk.graph.outputs if value.name in bound.outputs]
    if len(needed) < len(trunk.graph.outputs):
        trunk = cut(trunk, list(trunk.graph.inputs), needed)
    return Network(trunk), Decode(bound), Select(selection), Gather()
