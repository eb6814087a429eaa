"""What a model says about the pixels that it takes, which counts for more than its family's habit."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ...graph.edit import cut, static_shape
from ...graph.evaluate import Session
from ..conventions import Conventions
from .picture import PictureInput

# ONNX's own metadata for pictures: a mean and a standard deviation for each range.
_RANGES = {"nominalrange_0_255": (0, 1), "normalized_0_1": (0, 255), "normalized_1_1": (127.5, 127.5)}
_FORMATS = {"rgb8": "rgb", "bgr8": "bgr"}


def as_stated(conventions: Conventions, picture: PictureInput, trunk: ir.Model) -> Conventions:
    metadata = {key.lower(): text.lower() for key, text in picture.model.metadata_props.items()}
    channels = _FORMATS.get(metadata.get("image.bitmappixelformat", ""), conventions.channels)
    stated = _RANGES.get(metadata.get("image.nominalpixelrange", ""))
    stated = (0, 1) if picture.value.dtype == ir.DataType.UINT8 else stated or _left_to_do(trunk)
    if stated is None:
        return replace(conventions, channels=channels)
    mean, std = stated
    return replace(conventions, channels=channels, mean=(mean, mean, mean), std=(std, std, std))


def _left_to_do(trunk: ir.Model) -> tuple[float, float] | None:
    """Where the graph normalises before its first convolution, that shows whether it takes 0..255 or 0..1."""
    picture = trunk.graph.inputs[0]
    first = next((node.inputs[0] for node in trunk.graph if node.op_type == "Conv"), None)
    if first is None or first is picture:
        return None
    session = Session(cut(trunk, [picture], [first]), threads=1)
    black, white = (
        session({picture.name or "": np.full(static_shape(picture) or (), level, np.float32)})[0] for level in (0, 1)
    )
    gain, offset = np.abs(white - black).max(), np.abs(black).max()
    if gain < 0.1 or offset > 10:
        return 0, 1
    return (0, 255) if 1.5 < gain < 10 else None
