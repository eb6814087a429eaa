"""`--size` for an export of a fixed size: its graph is made again for the new size, and that is read afresh."""

from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from ...core.errors import BadInput
from ...detector import Detector
from ...graph.rescaling import CannotRescale, rescaled
from ..lifted import Lifted
from . import own_nms
from .picture import PictureInput


def refit(own: Lifted, picture: PictureInput, size: tuple[int, int], lift: Callable[[ir.Model], object]) -> Lifted:
    """`own` is the model at its own size."""
    spec = own.detector.input
    try:
        if own_nms.holds_nms(picture.model):
            raise CannotRescale("it holds its own NMS")
        if _measures_by_its_input(own.detector):
            raise CannotRescale("it measures boxes in shares of its input")
        model = rescaled(picture.fixed(spec.width, spec.height), size)
        model.metadata_props.update(picture.model.metadata_props)
        lifted = lift(model)
        if not isinstance(lifted, Lifted) or _apart_from_size(lifted.detector) != _apart_from_size(own.detector):
            raise CannotRescale(f"at that size it no longer reads as the same {own.detector.family}")
    except CannotRescale as reason:
        raise BadInput(
            f"the model was exported for {spec.width}x{spec.height}, and cannot be made for {size[0]}x{size[1]}: "
            f"{reason}. Change --size or leave it out, or export the model again at that size."
        ) from None
    return replace(lifted, graph=own.graph, at_own_size=own)


def _measures_by_its_input(detector: Detector) -> bool:
    """Then a box's size would change with the input's, whatever the picture shows."""
    head = detector.head.description
    if head.priors is None:
        return head.boxes.units != "pixels"
    return head.priors.units != "pixels" or bool(head.priors.table)


def _apart_from_size(detector: Detector) -> tuple[object, ...]:
    spec = detector.input._replace(width=0, height=0)
    return (
        detector.family,
        spec,
        detector.selection,
        detector.classes,
        detector.extras,
        _measures_by_its_input(detector),
    )
