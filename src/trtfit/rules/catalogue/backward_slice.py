"""TensorRT 7 bounds a backward Slice as it does a forward one. That is right for the usual reversal, `[::-1]`, but
starts one past the end, or takes one element too few or too many, for other bounds. With computed ends, it also
misreads steps along several axes."""

import numpy as np
import onnx_ir as ir

from ...graph.builder import integers
from ...graph.edit import operand
from ..reading import computed, needed_setting, needed_size, rank, setting, size, source, table_size
from ..rule import Fault, Kind, Rule
from ..writer import Writer

_INT32_MIN = -(2**31)
Bounds = tuple[int, int, int]  # start, end, step


def _by_axis(node: ir.Node) -> dict[int, Bounds]:
    starts, ends, axes, steps = (
        needed_setting(node, name, index) or [] for index, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    return dict(zip(axes or range(len(starts)), zip(starts, ends, steps, strict=False), strict=False))


def _meant(length: int, bounds: Bounds) -> range:
    start, end, step = bounds
    return range(length)[max(start, -length) : end : step]  # Python gives nothing for an earlier start


def _read_by_7(length: int, bounds: Bounds) -> range:
    start, end = (min(max(index, -length), length) + length * (index < 0) for index in bounds[:2])
    count = -((start - end) // bounds[2]) + (bounds[1] <= _INT32_MIN)
    return range(start, start + count * bounds[2], bounds[2]) if count >= 0 else range(-1, 0)


def _backward(node: ir.Node) -> bool:
    return min(setting(node, "steps", 4) or [1]) < 0


def _misread(node: ir.Node) -> bool:
    if not _backward(node) or computed(node, 1, 2, 3):
        return False
    for axis, bounds in _by_axis(node).items():
        known = size(operand(node, 0), axis)
        lengths = (1000, 1001) if known is None else (known,)
        if bounds[2] < 0 and any(_meant(length, bounds) != _read_by_7(length, bounds) for length in lengths):
            return True
    return False


def _steps_on_several_axes(node: ir.Node) -> bool:
    """Unless they are all the axes in order, the parser then adds numbers from past the end of a list to the sizes."""
    steps, axes = setting(node, "steps", 4) or [1], setting(node, "axes", 3)
    whole = axes is None or axes == list(range(rank(operand(node, 0)) or 0))
    return computed(node, 2) and len(steps) > 1 and set(steps) != {1} and not whole


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data = source(node)
    for axis, (start, end, step) in _by_axis(node).items():
        if step < 0:
            indices = _meant(table_size(needed_size(data, axis)), (start, end, step))
            data = write.take(data, axis, np.array(indices)) if indices else write.slice(data, axis, 0, 0)
        else:
            data = write.op("Slice", data, *map(integers, (start, end, axis, step)))
    return data


# fmt: off
RULE = Rule(
    "backward-slice",
    [
        Fault("Slice", "a backward Slice takes other elements", _misread, Kind.WRONG, until=(8, 0)),
        Fault("Slice", "Slice has computed ends and steps along several axes, and gets other sizes",
              _steps_on_several_axes, Kind.WRONG, until=(8, 0)),
        Fault("Slice", "a backward Slice has computed bounds, which may be misread",
              lambda node: _backward(node) and computed(node, 1, 2), Kind.UNKNOWN, until=(8, 0)),
    ],
    "written as a Gather with fixed indices",
    repair,
)
# fmt: on
