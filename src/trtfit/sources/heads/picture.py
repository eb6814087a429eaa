"""Finds how an ONNX model takes its picture, and makes a copy that takes float32 [1, 3, height, width]."""

import re
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ...detector import MAX_BATCH, MAX_SIDE
from ...graph.builder import Builder
from ...graph.edit import constant, operand, tidy
from ...graph.fold import fold
from ...graph.inlining import inlined
from ...graph.retyping import retype, values_of

FLOAT, HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
_SHAPE_OPERAND = {"Expand": 1, "Reshape": 1, "Resize": 3}


@dataclass(frozen=True)
class PictureInput:
    model: ir.Model  # the user's, in FP32 and without functions
    value: ir.Value
    channels_last: bool
    batch: int  # written into the graph; 1 where it is free
    width: int | None  # None where it is free
    height: int | None
    was_half: bool

    @property
    def others(self) -> list[ir.Value]:
        return [value for value in self.model.graph.inputs if value is not self.value]

    @property
    def size_input(self) -> ir.Value | None:
        return next((value for value in self.others if len(_sizes(value)) == 2), None)

    @property
    def takes_scale(self) -> bool:
        """That input is Paddle's `scale_factor`, by which the picture was resized, and not the picture's size."""
        return self.size_input is not None and self.size_input.dtype == FLOAT

    def of(self, model: ir.Model) -> "PictureInput":
        """For a copy or a part of the model, with the same inputs."""
        return replace(self, model=model, value=model.graph.inputs[self.model.graph.inputs.index(self.value)])

    def feeds(self, planes: np.ndarray) -> dict[str, np.ndarray]:
        """The model's inputs for one normalised picture [3, height, width]."""
        pictures = np.stack([planes.transpose(1, 2, 0) if self.channels_last else planes] * self.batch)
        feeds = {value.name or "": self._ones(value, *planes.shape[1:]) for value in self.others}
        return {**feeds, self.value.name or "": pictures.astype((self.value.dtype or FLOAT).numpy())}

    def fixed(self, width: int, height: int) -> ir.Model:
        """A folded copy whose only input is one picture of this size. Its values keep their names."""
        model = self.model.clone()
        graph, build = model.graph, Builder(model.graph, "picture/")
        picture = ir.val(f"{self.value.name}/planes", FLOAT, [self.batch, 3, height, width])
        for value, own in zip(list(graph.inputs), self.model.graph.inputs, strict=True):
            if own is not self.value:
                given = build.constant(self._ones(value, height, width))
            else:
                given = build.op("Transpose", picture, perm=[0, 2, 3, 1]) if self.channels_last else picture
            value.replace_all_uses_with(given, replace_graph_outputs=True)
        graph.inputs[:] = [picture]
        graph.sort()
        model = fold(model)
        return model if self.batch == 1 else _single(model, self.batch)

    def _ones(self, value: ir.Value, height: int, width: int) -> np.ndarray:
        """A mask that hides nothing; a picture size that leaves boxes in fractions; or a scale of 1."""
        sizes = _sizes(value)
        shape = (2,) if len(sizes) == 2 else (sizes[1] or height, sizes[2] or width)
        return np.ones((self.batch, *shape), (value.dtype or FLOAT).numpy())


def find_picture(model: ir.Model) -> PictureInput | None:
    """None unless the model takes one colour picture, and at most a mask, or the picture's size or scale."""
    inputs = list(model.graph.inputs)
    pictures = [
        value for value in inputs if len(_sizes(value)) == 4 and value.dtype in (FLOAT, HALF, ir.DataType.UINT8)
    ]
    others = [value for value in inputs if value not in pictures]
    if len(pictures) != 1 or len(others) > 1 or not all(map(_is_mask_or_size, others)):
        return None
    batch, *sizes = _sizes(pictures[0])
    channels_last = sizes[0] != 3 and sizes[2] == 3
    height, width, channels = sizes if channels_last else (*sizes[1:], sizes[0])
    if channels not in (3, None) or (batch or 1) > MAX_BATCH:
        return None
    index, model = inputs.index(pictures[0]), inlined(model).clone()
    was_half = bool(values_of(model.graph, HALF))
    retype(model.graph, HALF, FLOAT)  # which holds every FP16 weight exactly
    return PictureInput(model, model.graph.inputs[index], channels_last, batch or 1, width, height, was_half)


def metadata_size(model: ir.Model) -> tuple[int, int] | None:
    """Width and height from `imgsz`, which Ultralytics writes as [height, width]."""
    sides = [int(side) for side in re.findall(r"\b[1-9][0-9]{0,3}\b", model.metadata_props.get("imgsz", ""))]
    return (sides[-1], sides[0]) if len(sides) in (1, 2) else None


def at_metadata_size(model: ir.Model) -> ir.Model:
    """The model with the free sides of its picture fixed as its metadata says; itself, if there is nothing to fix."""
    size, inputs = metadata_size(model), model.graph.inputs
    if size is None or len(inputs) != 1 or _sizes(inputs[0])[1:] != [3, None, None]:
        return model
    model = model.clone()
    picture = model.graph.inputs[0]
    picture.shape = ir.Shape([*list(picture.shape or ())[:2], *size[::-1]])
    return model


def _sizes(value: ir.Value) -> list[int | None]:
    return [size if isinstance(size, int) and size > 0 else None for size in value.shape or ()]


def _is_mask_or_size(value: ir.Value) -> bool:
    sizes = _sizes(value)
    shaped = (len(sizes) == 3 and all((size or 0) <= MAX_SIDE for size in sizes)) or sizes[1:] == [2]
    return (
        shaped and value.dtype is not None and (value.dtype.is_integer() or (value.dtype == FLOAT and len(sizes) == 2))
    )


def _single(model: ir.Model, batch: int) -> ir.Model:
    """A folded model with its batch size taken out of its constants. Verification shows whether that was all."""
    graph, build = model.graph, Builder(model.graph, "single/")
    for node in graph:
        for index in range(len(node.inputs)):
            data = constant(operand(node, index))
            if data is None or not data.size or not data.ndim or node.op_type in ("Conv", "ConvTranspose", "Gemm"):
                continue
            if index == _SHAPE_OPERAND.get(node.op_type):
                if data[0] > 0 and data[0] % batch == 0:
                    node.replace_input_with(index, build.constant(np.array([data[0] // batch, *data[1:]])))
            elif len(data) == batch and data.ndim >= max(len(node.outputs[0].shape or ()), 2):
                node.replace_input_with(index, build.constant(data[:1]))
    tidy(model)
    picture = graph.inputs[0]
    return fold(model, {picture.name or "": [1, *(size or 1 for size in _sizes(picture)[1:])]})
