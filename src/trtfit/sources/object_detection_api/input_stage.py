"""Reads how the graph resizes and normalises a picture."""

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import Claim
from ...core.errors import BadInput
from ...core.spec import InputSpec, Triple
from ...graph.edit import cut, static_shape, upstream
from ...graph.evaluate import Session
from ...graph.fold import fold
from ..hints import Hints
from .anatomy import Anatomy, NotUnderstood, find_entry, shape_of

_INTERPOLATIONS = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}
_SAMPLINGS = {"asymmetric": "asymmetric", "align_corners": "align_corners"}  # the others are half-pixel grids


def fixed_picture_size(model: ir.Model, hints: Hints, trial: tuple[int, int]) -> tuple[int, int] | None:
    """The one picture size that the model is to be read at; None if it resizes any picture to the same size."""
    picture = model.graph.inputs[0]
    if picture.shape is not None:
        height, width = picture.shape[1], picture.shape[2]
        if isinstance(height, int) and isinstance(width, int) and min(height, width) > 0:
            return width, height
    first_conv = next((node for node in model.graph if node.op_type == "Conv"), None)
    if first_conv is None or first_conv.inputs[0] is None:
        raise NotUnderstood("it has no convolution")
    front = cut(model, [picture], [first_conv.inputs[0], first_conv.outputs[0]])
    shapes = {
        static_shape(find_entry(fold(front, {picture.name or "": (1, *sides, 3)}).graph)[0])
        for sides in (trial, trial[::-1])
    }
    if len(shapes) == 1:
        return None
    if hints.size is None:
        raise BadInput(
            "this SSD's network takes a different size for every picture, and an engine needs one. Give your "
            "pictures' size with --size WxH."
        )
    return hints.size


def read_input(anatomy: Anatomy, hints: Hints) -> tuple[InputSpec, list[Claim]]:
    picture = anatomy.model.graph.inputs[0]
    front = Session(cut(anatomy.model, [picture], [anatomy.entry]))

    def entry_for(colour: np.ndarray) -> np.ndarray:
        """[height, width, 3], for a picture of one colour."""
        pixels = np.broadcast_to(colour, shape_of(picture)).astype((picture.dtype or ir.DataType.UINT8).numpy())
        entry = front({picture.name or "": pixels})[0][0].astype(np.float64)
        return entry if anatomy.channels_last else entry.transpose(1, 2, 0)

    black = entry_for(np.zeros(3))
    offset = black[0, 0]
    gains = np.array([entry_for(255 * primary)[0, 0] - offset for primary in np.eye(3)]) / 255
    order = np.abs(gains).argmax(axis=0).tolist()
    if order not in ([0, 1, 2], [2, 1, 0]):
        raise NotUnderstood("it mixes the colour channels before the network")
    scale = gains[order, range(3)]
    height, width = black.shape[:2]
    spec = InputSpec(width, height, "rgb" if order[0] == 0 else "bgr", _triple(scale), _triple(offset))

    resize = next((node for node in upstream([anatomy.entry]) if node.op_type == "Resize"), None)
    if resize is not None:
        legacy = anatomy.model.opset_imports[""] < 11
        grid = resize.attributes.get_string("coordinate_transformation_mode", "asymmetric" if legacy else "half_pixel")
        spec = spec._replace(
            interpolation=_INTERPOLATIONS[resize.attributes.get_string("mode", "nearest")],
            sampling=_SAMPLINGS.get(grid, "half_pixel"),
        )
        if shape_of(resize.outputs[0])[2:] != (height, width) or _pads_other_shapes(anatomy):
            spec = spec._replace(fit="corner", fill=_triple(((black[-1, -1] - offset) / scale)[order]))
    _refuse_overrides(spec, shape_of(picture), hints)
    resizing = f"resizing: {width}x{height}, {spec.fit}, {spec.interpolation} ({spec.sampling})"
    normalising = (
        f"normalisation: {spec.channels.upper()} pixels, scale {_short(spec.scale)}, offset {_short(spec.offset)}"
    )
    doubt = ""
    if resize is None:
        doubt = "; the graph holds none"
    elif shape_of(picture)[1:3] == (height, width):  # its input was fixed to the size at which resizing does nothing
        doubt = ", as the graph states it"
    elif spec.interpolation == "bicubic":
        doubt = ", with TensorFlow's kernel, not the one that tf2onnx put in its place"
    return spec, [Claim("assumed" if doubt else "proved", resizing + doubt), Claim("proved", normalising)]


def _pads_other_shapes(anatomy: Anatomy) -> bool:
    """Whether the resizer keeps the aspect, though this picture happens to need no padding."""
    return any(node.op_type == "Pad" for node in upstream([anatomy.entry]))


def _refuse_overrides(spec: InputSpec, picture_shape: tuple[int, ...], hints: Hints) -> None:
    if hints.size not in (None, (spec.width, spec.height), picture_shape[2:0:-1]):
        raise BadInput(
            f"this SSD's anchors are made for {spec.width}x{spec.height}. Leave --size out, or export it again with "
            "another image_resizer."
        )
    if Hints(size=hints.size) != hints:
        raise BadInput(
            "this SSD states its own preprocessing and NMS. Leave out --head, --weights, --channels, --mean, --std, "
            "--fit, --fill, --antialias, --best-class, --every-class and --class-agnostic."
        )


def _triple(values: np.ndarray) -> Triple:
    first, second, third = (float(f"{value:.7g}") for value in values)
    return first, second, third


def _short(values: Triple) -> str:
    return f"{values[0]:.4g}" if len(set(values)) == 1 else "({:.4g}, {:.4g}, {:.4g})".format(*values)
