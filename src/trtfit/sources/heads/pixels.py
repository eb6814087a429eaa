"""What a model says about the pixels that it takes, which counts for more than its family's habit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...core.errors import BadInput
from ...graph.edit import cut, static_shape
from ...graph.evaluate import Session
from ..conventions import Conventions
from ..hints import Hints
from .picture import PictureInput

# ONNX's own metadata for pictures: a mean and a standard deviation for each range.
_RANGES = {"nominalrange_0_255": (0, 1), "normalized_0_1": (0, 255), "normalized_1_1": (127.5, 127.5)}
_FORMATS = {"rgb8": "rgb", "bgr8": "bgr"}


def as_stated(conventions: Conventions, picture: PictureInput, trunk: ir.Model, hints: Hints) -> Conventions:
    metadata = {key.lower(): text.lower() for key, text in picture.model.metadata_props.items()}
    front = _front(trunk)
    channels = conventions.channels
    if front and front.swaps:  # so it is given the other order than its network wants
        channels = "bgr" if channels == "rgb" else "rgb"
    conventions = replace(conventions, channels=_FORMATS.get(metadata.get("image.bitmappixelformat", ""), channels))
    stated = _RANGES.get(metadata.get("image.nominalpixelrange", ""))
    stated = (0, 1) if picture.value.dtype == ir.DataType.UINT8 else stated
    if stated is None and front and front.normalises:
        stated = _left_to_do(front, conventions)
        if stated is None and hints.mean is None and hints.std is None:
            raise BadInput(
                f"the model turns each input value x into {front.gain:.4g} x {front.offset:+.4g} before its first "
                "convolution, and no usual range of pixels fits that. Give --mean and --std for what it takes."
            )
    if stated is None:
        return conventions
    mean, std = stated
    return replace(conventions, mean=(mean, mean, mean), std=(std, std, std))


class _Front(NamedTuple):
    """What a graph does to one channel of the picture before its first convolution."""

    gain: float
    offset: float
    swaps: bool  # the first channel and the last

    @property
    def normalises(self) -> bool:
        return abs(self.gain - 1) > 1e-3 or abs(self.offset) > 1e-3


def _front(trunk: ir.Model) -> _Front | None:
    picture = trunk.graph.inputs[0]
    first = next((node.inputs[0] for node in trunk.graph if node.op_type == "Conv"), None)
    if first is None or first is picture:
        return None
    session = Session(cut(trunk, [picture], [first]), threads=1)

    def middle(colour: tuple[int, int, int]) -> float:
        """Of the first channel, away from any padding."""
        pixels = np.full(static_shape(picture) or (), np.reshape(colour, (3, 1, 1)), np.float32)
        return float(np.median(session({picture.name or "": pixels})[0][0, 0]))

    black = middle((0, 0, 0))
    gains = [middle(colour) - black for colour in ((1, 0, 0), (0, 0, 1))]
    return _Front(max(gains, key=abs), black, abs(gains[1]) > abs(gains[0]))


def _left_to_do(front: _Front, family: Conventions) -> tuple[float, float] | None:
    """The usual range of pixels that the graph turns into numbers such as networks are trained on."""
    wanted = (np.array([0, 255]) - family.mean[0]) / family.std[0]
    results = {
        (mean, std): (np.array([0, 255]) - mean) / std * front.gain + front.offset for mean, std in _RANGES.values()
    }
    exact = [usual for usual, ends in results.items() if np.allclose(ends, wanted, atol=0.02 * np.ptp(wanted))]
    # Else it was trained otherwise than its family: on 0..1, on a spread of about 1, or on pixels less their mean.
    sane = [
        usual
        for usual, (low, high) in results.items()
        if (0.9 < high - low < 6 or 200 < high - low < 300) and low <= 1e-3 and high > 0.3 * (high - low)
        if low > -1e-3 or abs(low + high) < 0.3 * (high - low)
    ]
    return next(iter(exact + sane), None)
