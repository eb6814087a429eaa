"""Before 8.2, TensorRT pads only with zeros and only along two axes; in TensorRT 7 those must be the last two, so
that a channels-last graph fails."""

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ..cannot import Cannot
from ..reading import (
    FLOATS,
    attribute,
    computed,
    dtype,
    needed_rank,
    needed_setting,
    needed_size,
    opset,
    rank,
    redefined,
    setting,
    size,
    source,
    table_size,
)
from ..rule import Fault, Kind, Rule
from ..writer import Writer


def _mode(node: ir.Node) -> str:
    return str(attribute(node, "mode", "constant"))


def _padded(node: ir.Node) -> list[int]:
    """The axes that change, counted from the end."""
    pads = setting(node, "pads", 1) or []
    count = len(pads) // 2
    return [axis - count for axis in range(count) if pads[axis] or pads[axis + count]]


def _crops(node: ir.Node) -> bool:
    return min(setting(node, "pads", 1) or [0]) < 0


def _not_zeros(node: ir.Node) -> bool:
    return _mode(node) != "constant" or computed(node, 2) or any(setting(node, "value", 2) or ())


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, mode = source(node), _mode(node)
    fill: ir.Value | float = source(node, 2) if computed(node, 2) else (setting(node, "value", 2) or [0])[0]
    old_layer = _ZEROS_ONLY.affects(write.tensorrt)
    value_is_read = not fill or computed(node, 2) or data.dtype == ir.DataType.FLOAT
    native = not old_layer and (value_is_read or not _VALUE_AS_FLOAT.affects(write.tensorrt))
    native = native and (mode != "wrap" or (write.opset >= 19 and not _NO_WRAP.affects(write.tensorrt)))
    if native and computed(node, 1) and operand(node, 3) is None:
        return write.op("Pad", data, source(node, 1), operand(node, 2) if fill else None, mode=mode)
    count = needed_rank(data)
    pads = np.zeros((2, count), np.int64)
    axes, given = needed_setting(node, "axes", 3) or list(range(count)), needed_setting(node, "pads", 1) or []
    if len(given) != 2 * len(axes):
        raise Cannot("its pads do not fit its input")
    pads[:, axes] = np.reshape(given, (2, -1))
    for axis in np.flatnonzero((pads < 0).any(axis=0)).tolist():
        start, end = np.minimum(pads[:, axis], 0).tolist()
        if -start - end > (size(data, axis) or 2**31):
            raise Cannot("it crops more than its input has")
        data = write.slice(data, axis, -start, end or 2**31 - 1)
    pads = np.maximum(pads, 0)
    if native:
        return write.op("Pad", data, pads.ravel(), fill or None, mode=mode)
    changed = np.flatnonzero(pads.any(axis=0)).tolist()
    if mode == "constant" and not fill and count == 4 and data.dtype in FLOATS:
        while changed:
            data, changed = _zeros(write, data, pads, changed[-2:]), changed[:-2]
    for axis in changed:
        data = _by_index(write, data, axis, tuple(pads[:, axis]), mode, fill)
    return data


def _zeros(write: Writer, data: ir.Value, pads: np.ndarray, axes: list[int]) -> ir.Value:
    order = [0, 1, 2, 3] if min(axes) >= 2 else [axis for axis in range(4) if axis not in axes] + axes
    moved = [int(pads[side, axis]) if axis in axes else 0 for side in (0, 1) for axis in order]
    padded = write.op("Pad", write.transpose(data, order), integers(*moved), mode="constant")
    return write.transpose(padded, np.argsort(order).tolist())


def _by_index(
    write: Writer, data: ir.Value, axis: int, pads: tuple[int, ...], mode: str, fill: ir.Value | float
) -> ir.Value:
    length = needed_size(data, axis)
    if not length or mode not in ("constant", "edge", "reflect", "wrap") or sum(pads) > 2**20:
        raise Cannot("it pads an empty tensor, or in a mode or by a size that makes no sense")
    table_size(length)
    indices = np.pad(np.arange(length), pads, "edge" if mode == "constant" else mode)  # type: ignore[call-overload]
    result = write.take(data, axis, indices)
    if mode != "constant":
        return result
    inside = np.pad(np.ones(length, bool), pads).reshape((-1,) + (1,) * (needed_rank(data) - axis - 1))
    return write.op("Where", inside, result, fill)


def _some_axes(node: ir.Node) -> bool:
    axes = setting(node, "axes", 3)
    return opset(node) >= 18 and axes is not None and axes != list(range(rank(operand(node, 0)) or 0))


def _other_value_type(node: ir.Node) -> bool:
    """An integer 0 has the bytes of a FLOAT 0; a FLOAT16 one has too few."""
    if operand(node, 2) is None or computed(node, 2) or _mode(node) != "constant":
        return False
    return dtype(node, 2) == ir.DataType.FLOAT16 or (dtype(node, 2) not in FLOATS and _not_zeros(node))


_VALUE_AS_FLOAT = Fault("Pad", "Pad's value is read as FP32, which it is not", _other_value_type, Kind.WRONG,
                        until=(8, 4))  # fmt: skip
_ZEROS_ONLY = Fault("Pad", "Pad does not fill with zeros", _not_zeros, until=(8, 2), message="pad-value")
_NO_CROP = Fault("Pad", "Pad has a negative size", _crops, since=(8, 2), until=(11, 0), message="pad-negative")
_NO_WRAP = Fault("Pad", "Pad wraps around", lambda node: _mode(node) == "wrap", until=(10, 0))

# fmt: off
RULE = Rule(
    "pad-form",
    [
        _ZEROS_ONLY,
        _NO_WRAP,
        _NO_CROP,
        Fault("Pad", "Pad names its axes, which are not read", _some_axes, until=(8, 5)),
        Fault("Pad", "Pad names its axes", lambda node: operand(node, 3) is not None, since=(8, 5), until=(10, 0),
              message="pad-axes"),
        Fault("Pad", "Pad has four inputs, so its value is not read",
              lambda node: len(node.inputs) == 4 and _mode(node) == "constant" and _not_zeros(node), Kind.WRONG,
              since=(8, 2), until=(8, 5)),
        _VALUE_AS_FLOAT,
        Fault("Pad", "Pad works on other axes than the last two",
              lambda node: min(_padded(node), default=0) < -2 or rank(operand(node, 0)) == 1, until=(8, 0),
              message="pad-where"),
        Fault("Pad", "Pad works on more than two axes", lambda node: len(_padded(node)) > 2, since=(8, 0), until=(8, 2),
              message="pad-where"),
        Fault("Pad", "Pad works on integers, which the padding layer is not known to take",
              lambda node: dtype(node) not in (*FLOATS, None), Kind.UNKNOWN, until=(8, 2)),
    ],
    "written as a Pad between Transposes, or as a Gather with fixed indices",
    repair,
    respells=redefined("Pad"),
)
# fmt: on
