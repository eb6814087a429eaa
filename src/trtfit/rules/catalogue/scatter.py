"""ScatterND and ScatterElements came with 8.2, and ignore their `reduction` before 10. PyTorch writes an assignment
to a slice as a ScatterND with constant indices, which can be done without it."""

import math

import numpy as np
import onnx_ir as ir

from ...graph.edit import constant
from ..cannot import Cannot
from ..reading import attribute, needed_shape, source, table_size
from ..rule import ONLY_RTX, Fault, Kind, Rule, missing
from ..writer import Writer

_COMBINE = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}
_MAX_REPEATS = 32  # updates of one element under a reduction


def _places(node: ir.Node, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Each update's place among the data's leading axes, flattened; and how many axes those are."""
    indices = constant(source(node, 1))
    if indices is None:
        raise Cannot("its indices depend on the data")
    if node.op_type == "ScatterND":
        coordinates = list(np.moveaxis(indices, -1, 0))
    else:
        coordinates = list(np.indices(indices.shape))
        coordinates[attribute(node, "axis", 0)] = indices
    leading = shape[: len(coordinates)]
    table_size(*leading)
    if any(((part < -length) | (part >= length)).any() for part, length in zip(coordinates, leading, strict=True)):
        raise Cannot("its indices lie outside its data")
    return np.ravel_multi_index(tuple(coordinates), leading, mode="wrap").ravel(), len(leading)


def repair(node: ir.Node, write: Writer) -> ir.Value:
    data, updates, reduction = source(node), source(node, 2), _reduction(node)
    if reduction == "none" and RULE.find(node, write.tensorrt) is _SAYS_NONE:
        return write.node(
            node.op_type, node.inputs, {"axis": node.attributes["axis"]} if "axis" in node.attributes else {}
        )[0]
    shape = needed_shape(data)
    places, axes = _places(node, shape)
    if not places.size:
        return data
    if reduction == "none" and (spliced := _as_slice(write, data, updates, places, axes)) is not None:
        return spliced
    count, rest = math.prod(shape[:axes]), shape[axes:]
    rows, new_rows = write.to_shape(data, (count, *rest)), write.to_shape(updates, (places.size, *rest))
    if reduction == "none":
        origin = np.arange(count)
        origin[places] = count + np.arange(places.size)
        return write.to_shape(write.take(write.concat([rows, new_rows], 0), 0, origin), shape)
    if reduction not in _COMBINE or np.bincount(places).max() > _MAX_REPEATS:
        raise Cannot(f"its reduction is unknown, or meets one element more than {_MAX_REPEATS} times")
    waiting = np.arange(places.size)
    while waiting.size:  # a round takes one update for each place
        touched, first = np.unique(places[waiting], return_index=True)
        combined = write.op(_COMBINE[reduction], write.take(rows, 0, touched), write.take(new_rows, 0, waiting[first]))
        origin = np.arange(count)
        origin[touched] = count + np.arange(touched.size)
        rows, waiting = write.take(write.concat([rows, combined], 0), 0, origin), np.delete(waiting, first)
    return write.to_shape(rows, shape)


def _as_slice(write: Writer, data: ir.Value, updates: ir.Value, places: np.ndarray, axes: int) -> ir.Value | None:
    """Where the updates fill one slice along one axis, in order: the parts before and after it, around them."""
    shape = needed_shape(data)
    grid = np.arange(math.prod(shape[:axes])).reshape(shape[:axes])
    starts, ends = np.unravel_index(places[0], grid.shape), np.unravel_index(places[-1], grid.shape)
    for axis in reversed(range(axes)):
        start, stop = int(starts[axis]), int(ends[axis]) + 1
        if np.array_equal(grid.take(np.arange(start, stop), axis).ravel(), places):
            before = [write.slice(data, axis, 0, start)] if start else []
            after = [write.slice(data, axis, stop, shape[axis])] if stop < shape[axis] else []
            middle = write.to_shape(updates, (*shape[:axis], stop - start, *shape[axis + 1 :]))
            return write.concat([*before, middle, *after], axis)
    return None


def _reduction(node: ir.Node) -> str:
    return str(attribute(node, "reduction", "none"))


def _reduces(node: ir.Node) -> bool:
    return _reduction(node) != "none"


# fmt: off
_SAYS_NONE = Fault("ScatterND", "ScatterND has a reduction attribute, though it says none",
                   lambda node: "reduction" in node.attributes, since=(10, 0), until=(10, 10),
                   message="scatter-reduction")

RULE = Rule(
    "scatter",
    [
        Fault("ScatterND", "no importer for ScatterND", until=(8, 0), message="missing"),
        *missing("ScatterElements Scatter"),
        Fault("ScatterND ScatterElements", "{op}'s reduction is ignored, and it overwrites", _reduces, Kind.WRONG,
              until=(10, 0)),
        Fault("ScatterND", "ScatterND has a reduction", _reduces, since=(10, 0), message="scatter-reduction"),
        Fault("ScatterElements", "ScatterElements has a reduction that TensorRT lacks",
              lambda node: _reduction(node) not in ("none", *_COMBINE), since=(10, 0)),
        Fault("ScatterElements", "ScatterElements has a reduction", _reduces, since=ONLY_RTX, rtx=True),
        _SAYS_NONE,
        Fault("ScatterND", "ScatterND is only a plugin, which is reported to be missing from some builds",
              kind=Kind.UNKNOWN, since=(8, 0), until=(8, 2), message="missing"),
    ],
    "written as Slices and a Concat, or as a Gather with fixed indices",
    repair,
)
# fmt: on
