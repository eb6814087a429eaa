"""Resize has many modes, and each TensorRT takes only some. TensorRT 7 also takes modes that it then computes in
another way, which shifts the feature map."""

from functools import reduce

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import constant, operand, static_shape
from ..cannot import Cannot
from ..interpolation import Axis, Method, positions, taps
from ..reading import (
    attribute,
    computed,
    differs,
    needed_setting,
    needed_shape,
    opset,
    rank,
    redefined,
    setting,
    source,
    table_size,
)
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_COMMON = ("asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel")
_TF_NEAREST = "tf_half_pixel_for_nn"


def _method(node: ir.Node) -> Method:
    mode = attribute(node, "mode", "nearest").replace("bilinear", "linear")
    if _old(node):
        return Method(mode, "asymmetric")
    return Method(
        mode,
        attribute(node, "coordinate_transformation_mode", "half_pixel"),
        attribute(node, "nearest_mode", "round_prefer_floor"),
        attribute(node, "cubic_coeff_a", -0.75),
        bool(attribute(node, "exclude_outside", 0)),
        bool(attribute(node, "antialias", 0)),
    )


def _old(node: ir.Node) -> bool:
    return node.op_type == "Upsample" or opset(node) < 11


def _scales(node: ir.Node) -> list[float]:
    return setting(node, "scales", 1 if _old(node) else 2) or []


def _by_sizes(node: ir.Node) -> bool:
    return operand(node, 3) is not None and not _scales(node)


def _form(node: ir.Node) -> tuple[str, str, str]:
    method = _method(node)
    return method.mode, "sizes" if _by_sizes(node) else "scales", method.coordinates


def _misread_by_7(node: ir.Node) -> bool:
    """It has one switch, for aligned corners. These are the forms that neither of its settings gives."""
    mode, given_by, coordinates = _form(node)
    if node.op_type == "Upsample":
        return mode == "linear"
    if mode == "nearest":
        return coordinates != "asymmetric" if given_by == "scales" else coordinates != "align_corners"
    return coordinates == ("align_corners" if given_by == "scales" else "asymmetric")


def _refused_by_7_2(node: ir.Node) -> bool:
    return not _old(node) and _misread_by_7(node) and _form(node) != ("nearest", "sizes", "asymmetric")


def _leading_axis(node: ir.Node) -> bool:
    """Whether it interpolates along an axis before the last three, or the last two if cubic."""
    mode, before, after = _method(node).mode, static_shape(operand(node, 0)), static_shape(node.outputs[0])
    kept = [old == new for old, new in zip(before, after, strict=False)] if before and after else []
    kept = kept or [scale == 1 for scale in _scales(node)]
    return mode != "nearest" and not all(kept[: -2 if mode == "cubic" else -3])


def _some_axes(node: ir.Node) -> bool:
    return list(attribute(node, "axes", ())) not in ([], list(range(rank(operand(node, 0)) or 0)))


def _keeps_aspect(node: ir.Node) -> bool:
    return attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch"


def _smooths(node: ir.Node) -> bool:
    return _method(node).antialias and not (_scales(node) and min(_scales(node)) >= 1)


def _fractional(node: ir.Node) -> bool:
    """Whether a scale times the size is no whole number. TensorRT then works from the rounded size."""
    shape = static_shape(operand(node, 0)) or ()
    return any(
        not float(np.float32(scale) * old).is_integer() for scale, old in zip(_scales(node), shape, strict=False)
    )


def _axes(node: ir.Node) -> list[Axis]:
    shape = needed_shape(source(node))
    chosen = [axis % len(shape) for axis in attribute(node, "axes", range(len(shape)))]
    old = np.array([shape[axis] for axis in chosen], np.float32)
    scales = np.array(needed_setting(node, "scales", 1 if _old(node) else 2) or [], np.float32)
    sizes = np.floor(scales * old) if scales.size == old.size else np.array(needed_setting(node, "sizes", 3) or [])
    if sizes.size != old.size or not (sizes >= 1).all() or not old.all() or sizes.max() > 2**20:
        raise Cannot("its scales or sizes do not fit its input")
    if not scales.size:
        scales = sizes.astype(np.float32) / old
        if _keeps_aspect(node):
            scales[:] = scales.min() if attribute(node, "keep_aspect_ratio_policy") == "not_larger" else scales.max()
            sizes = np.floor(scales * old + 0.5)
    crops = _method(node).coordinates == "tf_crop_and_resize"
    region = (needed_setting(node, "roi", 1) if crops else None) or [0.0] * len(chosen) + [1.0] * len(chosen)
    axes = [Axis(length, length, 1.0) for length in shape]
    for number, axis in enumerate(chosen):
        ends = (region[number], region[number + len(chosen)])
        axes[axis] = Axis(shape[axis], int(sizes[number]), float(scales[number]), ends)
    return axes


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, method = source(node), _method(node)
    fault, layer_is_sound = RULE.find(node, write.tensorrt), not _DOUBTED.affects(write.tensorrt)
    if fault is None and (not _old(node) or min(_scales(node), default=1) >= 1):  # opset 10 shrinks in its own way
        return _respelled(node, write)
    try:
        axes = _axes(node)
    except Cannot:
        if fault is not _DOUBTED or _old(node) or not differs(node, write.opset):
            raise
        return _respelled(node, write)
    if method.coordinates == "align_corners" and _fractional(node):
        raise Cannot("runtimes disagree on align_corners when scale times size is no whole number; export with sizes")
    moved = {
        number: taps(axis, method._replace(rounding="ceil") if _old(node) and axis.scale < 1 else method)
        for number, axis in enumerate(axes)
        if (axis.new, axis.scale, axis.region) != (axis.old, 1, (0, 1))
    }
    if layer_is_sound and method.mode == "nearest" and all(_repeats(axes[axis], moved[axis][0]) for axis in moved):
        scales = np.array([axis.new // axis.old for axis in axes], np.float32)
        data = _layer(write, data, Method("nearest", "asymmetric"), scales)
    else:
        for number in sorted(moved, reverse=True):
            data = _interpolate(write, data, number, len(axes), *moved[number])
    return _fill_outside(write, node, data, axes) if method.coordinates == "tf_crop_and_resize" else data


def _respelled(node: ir.Node, write: Writer) -> ir.Value:
    data, method = source(node), _method(node)
    if _old(node):
        return _layer(write, data, method, source(node, 1) if computed(node, 1) else np.array(_scales(node), "f"))
    if _some_axes(node):
        return _layer(write, data, method, None, integers(*(axis.new for axis in _axes(node))))
    return _layer(write, data, method, *((None, source(node, 3)) if _by_sizes(node) else (source(node, 2),)))


def _repeats(axis: Axis, indices: np.ndarray) -> bool:
    return np.array_equal(indices[0], np.repeat(np.arange(table_size(axis.old)), axis.new // axis.old))


def _layer(
    write: Writer,
    data: ir.Value,
    method: Method,
    scales: ir.Value | np.ndarray | None,
    sizes: ir.Value | np.ndarray | None = None,
) -> ir.Value:
    attributes: dict[str, object] = {"mode": method.mode, "coordinate_transformation_mode": method.coordinates}
    if method.mode == "nearest":
        attributes["nearest_mode"] = method.rounding
    if method.mode == "cubic":
        attributes.update(cubic_coeff_a=float(method.cubic_a), exclude_outside=int(method.exclude_outside))
    absent = np.zeros(0, np.float32) if write.opset < 13 else None
    return write.node("Resize", [data, absent, absent if scales is None else scales, sizes], attributes)[0]


def _interpolate(
    write: Writer, data: ir.Value, axis: int, axes: int, indices: np.ndarray, weights: np.ndarray
) -> ir.Value:
    if len(indices) == 1:
        return write.take(data, axis, indices[0])
    if data.dtype is None or not data.dtype.is_floating_point():
        raise Cannot("it interpolates integers")
    spread = (-1,) + (1,) * (axes - axis - 1)
    terms = [
        write.op("Mul", write.take(data, axis, row), write.like(data, shares.reshape(spread)))
        for row, shares in zip(indices, weights, strict=True)
    ]
    return reduce(lambda total, term: write.op("Add", total, term), terms)


def _fill_outside(write: Writer, node: ir.Node, data: ir.Value, axes: list[Axis]) -> ir.Value:
    for number, axis in enumerate(axes):
        at = positions(axis, "tf_crop_and_resize").reshape((-1,) + (1,) * (len(axes) - number - 1))
        inside = (at >= 0) & (at <= axis.old - 1)
        if not inside.all():
            data = write.op("Where", inside, data, attribute(node, "extrapolation_value", 0.0))
    return data


def _empty_fourth_input(node: ir.Node) -> bool:
    sizes = constant(operand(node, 3))
    return len(node.inputs) == 4 and (node.inputs[3] is None or (sizes is not None and not sizes.size))


_BOTH = "Resize Upsample"
_DOUBTED = Fault(_BOTH, "{op} is reported to shift the map, even in the modes that should work", kind=Kind.UNKNOWN,
                 until=(8, 0))  # fmt: skip

# fmt: off
RULE = Rule(
    "resize-mode",
    [
        Fault("Resize", "Resize has a coordinate mode that this TensorRT lacks",
              lambda node: _method(node).coordinates not in _COMMON, until=(8, 0), message="coordinates"),
        Fault("Resize", "Resize crops, or is half_pixel_symmetric",
              lambda node: _method(node).coordinates not in (*_COMMON, _TF_NEAREST), since=(8, 0),
              message="coordinates"),
        Fault("Resize", "Resize is TensorFlow's nearest (tf_half_pixel_for_nn with floor)",
              lambda node: _method(node).coordinates == _TF_NEAREST and _method(node).rounding != "round_prefer_floor",
              since=(8, 0), message="tf-nearest"),
        Fault("Resize", "Resize with tf_half_pixel_for_nn has sizes, which are not read",
              lambda node: _method(node).coordinates == _TF_NEAREST and _by_sizes(node), since=(8, 5)),
        Fault("Resize", "Resize is cubic", lambda node: _method(node).mode == "cubic", until=(8, 5), message="cubic"),
        Fault("Resize", "nearest Resize does not round down",
              lambda node: _method(node).mode == "nearest" and _method(node).rounding != "floor", until=(8, 0),
              message="nearest-mode"),
        Fault("Resize", "Resize has an empty fourth input, which is taken for its sizes", _empty_fourth_input,
              until=(8, 5)),
        Fault(_BOTH, "{op} interpolates along a leading axis", _leading_axis, message="resize-axes"),
        Fault("Resize", "Resize pairs its mode with coordinates that this TensorRT lacks", _refused_by_7_2,
              since=(7, 2), until=(8, 0), message="coordinates"),
        Fault("Resize", "Resize uses antialiasing", lambda node: _method(node).antialias, since=(10, 0),
              message="antialias"),
        Fault("Resize", "Resize keeps the aspect ratio", _keeps_aspect, since=(10, 0)),
        Fault("Resize", "Resize names its axes, which are not read", _some_axes, until=(10, 0)),
        Fault("Resize", "Resize's antialias or keep_aspect_ratio_policy is not read",
              lambda node: _smooths(node) or _keeps_aspect(node), Kind.WRONG, until=(10, 0)),
        Fault(_BOTH, "{op} is computed with other coordinates, which shifts the map", _misread_by_7, Kind.WRONG,
              until=(8, 0)),
        Fault("Resize", "nearest Resize of opset 10 is run with aligned corners",
              lambda node: _old(node) and _method(node).mode == "nearest" and not set(_scales(node) or [0]) <= {1, 2},
              Kind.WRONG, since=(8, 0), until=(8, 2)),
        _DOUBTED,
    ],
    "written in a mode that the target computes rightly, or as Gathers with fixed indices and weights",
    repair,
    respells=redefined(_BOTH),
)
# fmt: on
