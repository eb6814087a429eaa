"""No runtime takes a node whose tensors do not fit together. Converters from Caffe and MXNet leave a PRelu's slope
without its axes for height and width, and an input that was resized by hand no longer fits what follows."""

import math

import onnx_ir as ir

from ...graph.edit import operand, static_shape
from ..cannot import Cannot
from ..reading import attribute, opset, setting, size
from ..rule import Fault, Rule
from ..writer import Writer

_BROADCASTING = "Add Sub Mul Div Pow Sum Mean Max Min And Or Xor Equal Less Greater LessOrEqual GreaterOrEqual Where"


def _shapes(node: ir.Node) -> list[list[int | None]]:
    """Empty unless every rank is known. A sub-graph may be one that never runs."""
    values = [value for value in node.inputs if value is not None]
    if node.graph is None or not node.graph.opset_imports or any(value.shape is None for value in values):
        return []
    return [[size(value, axis) for axis in range(len(value.shape or ()))] for value in values]


def _show(shape: list[int | None]) -> str:
    return "[" + ",".join("?" if length is None else str(length) for length in shape) + "]"


def _listed(node: ir.Node) -> str:
    return "its inputs are " + " and ".join(map(_show, _shapes(node)[:4]))


def _do_not_broadcast(node: ir.Node) -> bool:
    shapes = _shapes(node) if opset(node) >= 7 else []  # older opsets align the axes in other ways
    axes = range(1, max(map(len, shapes), default=0) + 1)
    return any(len({shape[-axis] for shape in shapes if len(shape) >= axis} - {1, None}) > 1 for axis in axes)


def _slope(node: ir.Node) -> str:
    data, slope = _shapes(node)
    text = f"a slope of {_show(slope)} does not broadcast to {_show(data)}"
    per_channel = len(data) > 2 and [length for length in slope if length != 1] == [data[1]]
    return f"{text}; it should be {_show([data[1], *[1] * (len(data) - 2)])}" if per_channel else text


def _do_not_join(node: ir.Node) -> bool:
    shapes = [shape for shape in _shapes(node) if 0 not in shape]
    if not shapes or len({len(shape) for shape in shapes}) > 1 or not shapes[0]:
        return len({len(shape) for shape in shapes}) > 1
    joined = attribute(node, "axis", 1) % len(shapes[0])
    return any(len(set(sizes) - {None}) > 1 for axis, sizes in enumerate(zip(*shapes, strict=True)) if axis != joined)


def _other_volume(node: ir.Node) -> bool:
    old, new = static_shape(operand(node, 0)), setting(node, "shape", 1)
    if not _shapes(node) or old is None or new is None or 0 in old or 0 in new[len(old) :]:
        return False
    stated = math.prod(length or old[axis] for axis, length in enumerate(new) if length != -1)
    return bool(math.prod(old) % stated if -1 in new else math.prod(old) != stated)


def _other_channels(node: ir.Node) -> bool:
    given, taken = size(operand(node, 0), 1), size(operand(node, 1), 1)
    return bool(_shapes(node) and given and taken and given != taken * attribute(node, "group", 1))


def _other_inner_size(node: ir.Node) -> bool:
    shapes = _shapes(node)
    return bool(shapes and all(shapes)) and len({shapes[0][-1], shapes[1][-2:][0]} - {None}) > 1


def repair(node: ir.Node, write: Writer) -> ir.Value:
    raise Cannot("the original does not run, so no repair could be verified")


# fmt: off
RULE = Rule(
    "shape-mismatch",
    [
        Fault("PRelu", "PRelu's slope does not fit its data", _do_not_broadcast, message="slope", detail=_slope),
        Fault(_BROADCASTING, "the inputs of {op} do not broadcast", _do_not_broadcast, detail=_listed),
        Fault("Concat", "Concat's inputs differ along another axis than its own", _do_not_join, detail=_listed),
        Fault("Conv", "Conv's kernel is for another number of channels", _other_channels, detail=_listed),
        Fault("MatMul", "MatMul's inner sizes differ", _other_inner_size, detail=_listed),
        Fault("Reshape", "Reshape changes the number of elements", _other_volume,
              detail=lambda node: f"from {_show(_shapes(node)[0])} to {_show(setting(node, 'shape', 1) or [])}"),
    ],
    repair=repair,
)
# fmt: on
