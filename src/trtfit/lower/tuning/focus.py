"""YOLOX and early YOLOv5 cut the picture into four interleaved ones. A convolution twice as wide copies nothing."""

import math

import numpy as np
import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import cut, static_shape, upstream
from ...graph.evaluate import Session
from . import convolutions

_MOVES = {"Concat", "Gather", "Reshape", "Slice", "SpaceToDepth", "Split", "Transpose"}
_MOST_NUMBERS = 1 << 24  # a float32 counts no further


def as_convolution(model: ir.Model, build: Builder) -> bool:
    first = next((node for node in model.graph if node.op_type == "Conv"), None)
    old = convolutions.plain(first) if first else None
    origins = _origins(model, first.inputs[0]) if first and first.inputs[0] and old else None
    if first is None or old is None or origins is None:
        return False
    count, _, height, width = old.weights.shape
    weights = np.zeros((count, len(origins) // 4, 2 * height, 2 * width), np.float32)
    for channel, (colour, down, across) in enumerate(origins):
        weights[:, colour, down::2, across::2] += old.weights[:, channel]
    new = old._replace(
        weights=weights, strides=tuple(2 * each for each in old.strides), pads=tuple(2 * each for each in old.pads)
    )
    (result,) = build.node("Conv", [model.graph.inputs[0], weights, old.bias], convolutions.attributes(new))
    first.outputs[0].replace_all_uses_with(result)
    return True


def _origins(model: ir.Model, quarters: ir.Value) -> np.ndarray | None:
    """For each channel, the colour, row and column of its first pixel; None unless it then takes every second one."""
    picture = model.graph.inputs[0]
    shape = static_shape(picture) or ()
    if len(shape) != 4 or math.prod(shape) >= _MOST_NUMBERS or picture.dtype != ir.DataType.FLOAT:
        return None
    if static_shape(quarters) != (1, 4 * shape[1], shape[2] / 2, shape[3] / 2):
        return None
    if any(node.op_type not in _MOVES for node in upstream([quarters])):
        return None
    indices = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    moved = Session(cut(model, [picture], [quarters]))({picture.name or "": indices})[0][0]
    origins = np.stack(np.unravel_index(moved[:, 0, 0].astype(int) % indices.size, shape[1:]), axis=1)
    expected = (indices[0, colour, down::2, across::2] for colour, down, across in origins)
    return origins if all(map(np.array_equal, moved, expected)) else None
