"""Chooses sizes for the axes that a model leaves open."""

import onnx_ir as ir

from ..core.errors import BadInput

Shapes = dict[str, tuple[int, ...]]


def open_axes(value: ir.Value) -> list[int]:
    return [axis for axis, length in enumerate(value.shape or ()) if not isinstance(length, int) or length < 0]


def needs_size(model: ir.Model) -> bool:
    return any(axis > 0 for value in model.graph.inputs for axis in open_axes(value))


def input_shapes(model: ir.Model, size: tuple[int, int] | None, batch: int = 1) -> Shapes:
    """An open first axis is the batch. The last other open axis is the width, and the one before it the height."""
    shapes = {}
    for value in model.graph.inputs:
        if value.shape is None:
            raise BadInput(f"the input '{value.name}' has no shape. Export the model with fixed input shapes.")
        axes = open_axes(value)
        sides = [axis for axis in axes if axis > 0]
        if len(sides) > 2:
            raise BadInput(
                f"the input '{value.name}' has the shape {value.shape}, and --size can fix only two axes. Export the "
                "model with fixed input shapes."
            )
        if sides and size is None:
            raise BadInput(f"the input '{value.name}' has the open shape {value.shape}. Fix it with --size WxH.")
        chosen = {0: batch, **dict(zip(reversed(sides), size or (), strict=False))}
        shapes[value.name or ""] = tuple(
            chosen[axis] if axis in axes else int(length)  # type: ignore[arg-type]
            for axis, length in enumerate(value.shape)
        )
    return shapes
