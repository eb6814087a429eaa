"""Seeded small graphs at opsets 9 to 13, in the forms that detector exports use, with ONNX Runtime's answers."""

import itertools
import math
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.node_tests import NodeTest
from trtfit.graph.evaluate import CannotRun, Session

OPSETS = (9, 10, 11, 11, 11, 12, 13, 13)
END = 2**63 - 1
FORMS = []


class Draft:
    """A graph in the making. Tensors go by name."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.opset = self.pick(OPSETS)
        self.nodes, self.weights, self.inputs, self.feeds = [], [], [], {}
        self._names = (f"t{number}" for number in itertools.count())

    def chance(self, share=0.5):
        return self.random.random() < share

    def some(self, **attributes):
        """Each of them, or not."""
        return {name: value for name, value in attributes.items() if self.chance()}

    def shape(self, least=1, most=5):
        shape = [self.between(2, 4) for _ in range(self.between(least, most))]
        return [1, *shape[1:]] if len(shape) > 1 and self.chance() else shape

    def picture(self):
        return [self.pick([1, 1, 2]), self.pick([2, 4]), self.between(4, 8), self.between(4, 8)]

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def axes(self, rank):
        chosen = sorted(self.random.sample(range(rank), self.between(1, min(rank, 3))))
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def numbers(self, shape, dtype="f4", positive=False):
        """All different and none zero, so that there are no ties, and a number in the wrong place shows."""
        count = math.prod(shape)
        order = np.array(self.random.sample(range(count), count)) + (1 if positive else -(count // 2))
        data = (order + 0.37) * 4 / max(count, 1) if np.dtype(dtype).kind == "f" else order + (order >= 0)
        return (order % 2 if dtype == "?" else data).astype(dtype).reshape(shape)

    def feed(self, data):
        name, shape = next(self._names), list(data.shape)
        if not self.inputs and len(shape) > 1 and self.chance(0.08):
            shape[0] = "batch"
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), shape))
        self.feeds[name] = data
        return name

    def input(self, shape, dtype="f4", positive=False):
        return self.feed(self.numbers(shape, dtype, positive))

    def constant(self, data, dtype="i8"):
        data = np.asarray(data, getattr(data, "dtype", dtype))
        if self.chance(0.7):
            self.weights.append(numpy_helper.from_array(data, next(self._names)))
            return self.weights[-1].name
        kind = {"int64": "value_int", "float32": "value_float"}.get(data.dtype.name)
        if self.opset >= 12 and kind and data.ndim < 2 and data.size and self.chance(0.2):
            return self.op("Constant", **{kind + "s" * data.ndim: data.tolist()})
        return self.op("Constant", value=numpy_helper.from_array(data))

    def operand(self, shape, dtype="f4", positive=False, constant=0.6):
        data = self.numbers(shape, dtype, positive)
        return self.constant(data) if self.chance(constant) else self.feed(data)

    def sizes(self, values):
        """Whole numbers: constant, or computed from a tensor's shape."""
        if not values or self.chance(0.8):
            return self.constant(values)
        rank, source = next((data.ndim, name) for name, data in self.feeds.items())
        last = self.op("Gather", self.op("Shape", source), self.constant([rank - 1]))
        return self.op("Add", last, self.constant([value - self.feeds[source].shape[-1] for value in values]))

    def broadcastable(self, shape):
        return [size if self.chance(0.7) else 1 for size in shape[self.between(0, len(shape)) :]]

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, f"{op_type}_{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def with_axes(self, op_type, x, axes, **attributes):
        if self.opset >= 13 and op_type in ("Squeeze", "Unsqueeze", "ReduceSum"):
            return self.op(op_type, x, self.constant(axes), **attributes)
        return self.op(op_type, x, axes=axes, **attributes)

    def on_data(self, shape, apply):
        """Applies an operator that only moves numbers: to an input, or to a constant that then meets one."""
        if self.chance(0.8):
            return apply(self.input(shape, self.pick(["f4"] * 6 + ["i4", "i8"])))
        scale = self.input([1])
        return self.op("Mul", apply(self.constant(self.numbers(shape))), scale)

    def mask(self, shape):
        if self.chance(0.25):
            return self.constant(self.numbers(shape, "?"))
        return self.op(self.pick(["Greater", "Less"]), self.input(shape), self.constant(0.1, "f4"))

    def as_float(self, x):
        return self.op("Cast", x, to=onnx.TensorProto.FLOAT)


def form(weight=1):
    def register(function):
        FORMS.extend([function] * weight)
        return function

    return register


@form(2)
def unary(d):
    op = d.pick(
        [
            "Relu",
            "Sigmoid",
            "Tanh",
            "Exp",
            "Log",
            "Sqrt",
            "Neg",
            "Abs",
            "Floor",
            "Ceil",
            "Round",
            "Sign",
            "Reciprocal",
            "Softplus",
            "Erf",
            "Identity",
        ]
    )
    whole = op in ("Neg", "Abs", "Identity", "Sign") and d.chance(0.3)
    return d.op(op, d.input(d.shape(), "i4" if whole else "f4", positive=op in ("Log", "Sqrt")))


@form()
def activation(d):
    op = d.pick(["LeakyRelu", "HardSigmoid", "Elu", "Selu", "Dropout"])
    return d.op(op, d.input(d.shape()), **({} if op == "Dropout" else d.some(alpha=d.pick([0.1, 1 / 6]))))


@form(3)
def arithmetic(d):
    op, shape = d.pick(["Add", "Sub", "Mul", "Div", "Div", "Pow", "Min", "Max", "Sum", "Mod"]), d.shape()
    dtype = d.pick(["i4", "i8"] if op == "Mod" else ["f4"] * 4 + ["i4", "i8"])
    pair = [d.input(shape, dtype, positive=op == "Pow"), d.operand(d.broadcastable(shape), dtype)]
    return d.op(op, *(pair[::-1] if op != "Pow" and d.chance(0.3) else pair))


@form()
def comparison(d):
    op, shape = d.pick(["Greater", "Less", "Equal", "GreaterOrEqual", "LessOrEqual"]), d.shape()
    dtype = d.pick(["f4", "f4", "i4", "i8"])
    mask = d.op(op, d.input(shape, dtype), d.operand(d.broadcastable(shape), dtype))
    return d.as_float(mask) if d.chance(0.7) else mask


@form()
def logic(d):
    op, shape = d.pick(["And", "Or", "Not", "Xor"]), d.shape()
    return d.as_float(d.op(op, d.mask(shape), *([] if op == "Not" else [d.mask(d.broadcastable(shape))])))


@form()
def moved_mask(d):
    mask = d.mask(shape := d.shape(2, 4))
    moves = [
        lambda: d.op("Reshape", mask, d.constant([-1])),
        lambda: d.op("Transpose", mask),
        lambda: d.op("Concat", mask, d.mask(shape), axis=1),
        lambda: d.op("Gather", mask, d.constant([1, 0]), axis=1),
        lambda: d.with_axes("Unsqueeze", mask, [0]),
    ]
    return d.as_float(d.pick(moves)())


@form()
def where(d):
    shape, dtype = d.shape(), d.pick(["f4", "f4", "f4", "i4", "i8"])
    sides = [d.input(shape, dtype), d.operand(d.broadcastable(shape), dtype)]
    return d.op("Where", d.mask(d.pick([shape, d.broadcastable(shape)])), *sides[:: d.pick([1, -1])])


@form()
def cast(d):
    source, target = d.pick(["f4", "f4", "i4", "i8", "u1", "?"]), d.pick(["f4", "i4", "i8", "?", "f2", "f8"])
    x = d.input(d.shape(1, 3), source, positive=source == "u1")
    result = d.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))
    return d.as_float(result) if target != "f4" and d.chance() else result


@form()
def clip(d):
    x, bounds = d.input(d.shape()), d.some(min=d.pick([0.0, -1.0]), max=d.pick([1.0, 6.0]))
    if d.opset < 11:
        return d.op("Clip", x, **bounds)
    give = d.feed if d.chance(0.15) else d.constant
    given = [give(np.array(bounds[side], "f4")) if side in bounds else "" for side in ("min", "max")]
    return d.op("Clip", x, *(given if given[1] or d.chance() else given[:1]))


@form()
def prelu(d):
    shape = d.picture()
    return d.op("PRelu", d.input(shape), d.constant(d.numbers(d.pick([[1], [shape[1], 1, 1], [1, shape[1], 1, 1]]))))


def _window(d, kernel):
    padding = d.pick(
        [
            {},
            {"pads": [size // 2 for size in kernel] * 2},
            {"pads": [0] * len(kernel) + [size // 2 for size in kernel]},
            {"auto_pad": d.pick(["SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"])},
        ]
    )
    return {**padding, **d.some(strides=[d.pick([1, 2, 2])] * len(kernel))}


@form(2)
def conv(d):
    shape = d.picture()[: d.pick([4, 4, 4, 4, 3])]
    kernel, group = [d.pick([1, 2, 3, 3])] * (len(shape) - 2), d.pick([1, 1, 2, shape[1]])
    attributes = {**_window(d, kernel), **({"group": group} if group > 1 else d.some(group=1))}
    if d.chance(0.85):
        attributes["kernel_shape"] = kernel
    if d.chance(0.2):
        attributes["dilations"] = [2] * len(kernel)
    x, weights = d.input(shape), d.operand([4, shape[1] // group, *kernel], constant=0.93)
    return d.op("Conv", x, weights, *d.pick([[], [d.constant(d.numbers([4]))]]), **attributes)


@form()
def conv_transpose(d):
    shape, kernel, group = d.picture(), [d.between(2, 4)] * 2, d.pick([1, 1, 2])
    attributes = {**_window(d, kernel), "kernel_shape": kernel, "group": group}
    if attributes.get("strides") == [2, 2]:
        attributes.update(d.some(output_padding=[1, 1]))
    x, weights = d.input(shape), d.constant(d.numbers([shape[1], 2, *kernel]))
    return d.op(
        "ConvTranspose", x, weights, *([d.constant(d.numbers([2 * group]))] if d.chance() else []), **attributes
    )


@form(2)
def pool(d):
    op, kernel = d.pick(["MaxPool", "MaxPool", "AveragePool"]), [d.pick([1, 2, 3, 3])] * 2
    attributes = {**_window(d, kernel), **(d.some(ceil_mode=d.between(0, 1)) if d.opset >= 10 else {})}
    if op == "AveragePool":
        attributes.update(d.some(count_include_pad=d.between(0, 1)))
    elif d.opset >= 10:
        attributes.update(d.some(dilations=d.pick([[1, 1], [1, 1], [2, 2]])))
    return d.op(op, d.input(d.picture()), kernel_shape=kernel, **attributes)


@form()
def global_pool(d):
    return d.op(d.pick(["GlobalAveragePool", "GlobalMaxPool"]), d.input(d.shape(3, 5)))


@form()
def batch_norm(d):
    x = d.input(shape := d.shape(2, 5))
    numbers = [d.constant(d.numbers([shape[1]], positive=True)) for _ in range(4)]
    return d.op("BatchNormalization", x, *numbers, **d.some(epsilon=1e-3, momentum=0.9))


@form(2)
def gemm(d):
    attributes = d.some(transB=1, **d.some(transA=1, alpha=0.5, beta=2.0))
    a = d.input([2, 3][:: -1 if "transA" in attributes else 1])
    b = d.operand([3, 4][:: -1 if "transB" in attributes else 1], constant=0.8)
    bias = d.pick([None, None, [4], [4], [1, 4], [2, 4], [1]])
    rest = [d.operand(bias, constant=0.9)] if bias else d.pick([[], [], [""]])
    return d.op("Gemm", a, b, *rest, **attributes)


@form(2)
def matmul(d):
    left = d.shape(1, 4)
    right = d.pick([[left[-1]], [left[-1], 3], [left[-1], 3], [*left[:-2], left[-1], 2]])
    if d.chance(0.2):
        return d.op("MatMul", d.constant(d.numbers(left)), d.input(right))
    return d.op("MatMul", d.input(left), d.operand(right))


@form(2)
def softmax(d):
    shape = d.shape()
    return d.op(d.pick(["Softmax"] * 4 + ["LogSoftmax"]), d.input(shape), **d.some(axis=d.axis(len(shape))))


@form(2)
def reduce(d):
    op, shape = "Reduce" + d.pick(["Sum", "Sum", "Mean", "Max", "Max", "Min", "Prod", "L2"]), d.shape(1, 4)
    x, attributes = d.input(shape, d.pick(["f4"] * 7 + ["i4"])), d.some(keepdims=d.pick([0, 0, 1]))
    return d.with_axes(op, x, d.axes(len(shape)), **attributes) if d.chance(0.8) else d.op(op, x, **attributes)


@form()
def arg_max(d):
    shape = d.shape()
    attributes = d.some(axis=d.axis(len(shape)), keepdims=d.pick([0, 0, 1]))
    return d.op(d.pick(["ArgMax", "ArgMax", "ArgMin"]), d.input(shape, d.pick(["f4"] * 7 + ["i4"])), **attributes)


@form(2)
def top_k(d):
    shape = d.shape(1, 4)
    x, attributes = d.input(shape, d.pick(["f4"] * 7 + ["i4"])), d.some(axis=d.axis(len(shape)))
    k = d.between(1, shape[attributes.get("axis", -1)])
    if d.opset < 10:
        return d.op("TopK", x, outputs=2, k=k, **attributes)
    more = d.some(largest=d.pick([1, 1, 0]), sorted=1) if d.opset >= 11 else {}
    return d.op("TopK", x, d.sizes([k]), outputs=2, **attributes, **more)


@form(2)
def reshape(d):
    shape = d.shape()
    count = math.prod(shape)
    new = d.pick([[-1], [count], [0, -1], [1, -1, shape[-1]], shape[::-1], [*shape, 1], [0] * (len(shape) - 1) + [-1]])
    return d.on_data(shape, lambda x: d.op("Reshape", x, d.sizes(new)))


@form()
def reshape_by_shape(d):
    """As PyTorch writes x.view(x.size(0), -1)."""
    x = d.input(shape := d.shape(2, 4))
    size = d.op("Gather", d.op("Shape", x), d.constant(d.axis(len(shape))), axis=0)
    return d.op("Reshape", x, d.op("Concat", d.with_axes("Unsqueeze", size, [0]), d.constant([-1]), axis=0))


@form(2)
def flatten(d):
    shape = d.shape()
    return d.on_data(shape, lambda x: d.op("Flatten", x, **d.some(axis=d.between(-len(shape), len(shape)))))


@form(2)
def transpose(d):
    rank = len(shape := d.shape(2, 5))
    attributes = {"perm": d.random.sample(range(rank), rank)} if d.chance(0.85) else {}
    return d.on_data(shape, lambda x: d.op("Transpose", x, **attributes))


@form()
def squeeze(d):
    axes = d.axes(len(shape := d.shape()))
    for axis in axes:
        shape[axis] = 1
    return d.on_data(shape, lambda x: d.with_axes("Squeeze", x, axes) if d.chance(0.8) else d.op("Squeeze", x))


@form()
def unsqueeze(d):
    rank, more = len(shape := d.shape(1, 3)), d.between(1, 2)
    axes = [axis - (rank + more) * d.chance(0.3) for axis in sorted(d.random.sample(range(rank + more), more))]
    return d.on_data(shape, lambda x: d.with_axes("Unsqueeze", x, axes))


@form()
def concat(d):
    axis, dtype = d.axis(len(shape := d.shape())), d.pick(["f4"] * 4 + ["i4", "i8"])
    parts = [d.input(shape, dtype)]
    for _ in range(d.between(0, 2)):
        shape[axis] = d.pick([1, 1, 2, 2, 3, 0])
        parts.append(d.operand(shape, dtype, constant=0.5 if shape[axis] else 1))
    return d.op("Concat", *parts, axis=axis)


@form()
def split(d):
    axis = d.axis(len(shape := d.shape()))
    sizes = d.pick([[2, 2], [2, 2, 2], [1, 3], [2, 1, 3]])
    shape[axis] = sum(sizes)
    x, attributes = d.input(shape), {"outputs": len(sizes), "axis": axis}
    if len(set(sizes)) == 1 and d.chance():
        return d.op("Split", x, **attributes)
    return (
        d.op("Split", x, d.sizes(sizes), **attributes) if d.opset >= 13 else d.op("Split", x, split=sizes, **attributes)
    )


@form(4)
def slices(d):
    shape = [size + 2 for size in d.shape(1, 4)]
    axes = d.axes(len(shape)) if d.chance(0.8) else None
    forward = [
        (0, END, 1),
        (1, END, 2),
        (0, 2, 1),
        (1, -1, 1),
        (-2, 2**31 - 1, 1),
        (0, 99, 2),
        (-3, -1, 1),
        (-99, 2, 1),
    ]
    backward = [(-1, -END, -1), (END, -END - 1, -1), (2, 0, -1), (-1, -99, -2), (2, -4, -1)]
    spans = [d.pick(backward if d.opset >= 10 and d.chance(0.15) else forward) for _ in axes or shape]
    starts, ends, steps = map(list, zip(*spans, strict=True))
    if d.opset < 10:
        return d.on_data(
            shape, lambda x: d.op("Slice", x, starts=starts, ends=ends, **({"axes": axes} if axes else {}))
        )

    def apply(x):
        rest = [d.constant(axes) if axes else "", d.constant(steps)]
        if set(steps) == {1} and d.chance():
            rest = rest[: bool(axes)]
        return d.op("Slice", x, d.constant(starts), (d.sizes if min(ends) > -END else d.constant)(ends), *rest)

    return d.on_data(shape, apply)


def _indices(d, shape, size):
    low = -size if d.opset >= 11 and d.chance(0.35) else 0
    data = np.array([d.between(low, size - 1) for _ in range(math.prod(shape))], d.pick(["i8", "i8", "i4"]))
    return data.reshape(shape)


@form(3)
def gather(d):
    axis = d.axis(len(shape := d.shape(1, 4)))
    indices = _indices(d, d.pick([[], [], [1], [3], [2, 2]]), shape[axis])
    give = d.constant if d.chance(0.7) else d.feed
    return d.on_data(shape, lambda x: d.op("Gather", x, give(indices), axis=axis))


@form()
def gather_ranked(d):
    x = d.input([1, 6])
    _, best = d.op("TopK", x, outputs=2, k=3) if d.opset < 10 else d.op("TopK", x, d.constant([3]), outputs=2)
    if d.chance():
        best = d.op(d.pick(["Div", "Mod"]), best, d.constant(2))
    return d.op("Gather", d.operand([6, 4]), best, **d.some(axis=0))


@form()
def gather_elements(d):
    axis = d.axis(len(shape := d.shape(1, 4)))
    x, size, shape[axis] = d.input(shape), shape[axis], d.between(1, 3)
    return d.op("GatherElements", x, d.pick([d.constant, d.feed])(_indices(d, shape, size)), axis=axis)


@form()
def gather_nd(d):
    x, batch = d.input(shape := [3] * d.between(2, 4)), d.opset >= 12 and d.chance(0.4)
    indices = _indices(d, [3, 2, d.between(1, len(shape) - batch)], 3).astype("i8")
    return d.op("GatherND", x, d.pick([d.constant, d.feed])(indices), **({"batch_dims": 1} if batch else {}))


@form()
def scatter(d):
    x = d.input(shape := [4, *d.shape(0, 2)])
    rows = np.array(d.pick([[0, 1], [2, 3], [3, 0], [-1, 1]]))
    give, updates = d.pick([d.constant, d.constant, d.feed]), d.operand([2, *shape[1:]], constant=0.2)
    if d.chance(0.7):
        return d.op("ScatterND", x, give(rows[:, None]), updates)
    indices = np.broadcast_to(rows.reshape(2, *[1] * (len(shape) - 1)), [2, *shape[1:]]).copy()
    return d.op("ScatterElements" if d.opset >= 11 else "Scatter", x, give(indices), updates)


@form()
def expand(d):
    shape = d.shape(1, 4)
    return d.on_data(
        d.broadcastable(shape) or [1], lambda x: d.op("Expand", x, d.sizes(d.broadcastable(shape) or shape))
    )


@form()
def tile(d):
    shape = d.shape(1, 4)
    return d.on_data(shape, lambda x: d.op("Tile", x, d.sizes([d.pick([1, 1, 2, 3]) for _ in shape])))


@form()
def filled(d):
    x = d.input(shape := d.shape(), dtype := d.pick(["f4", "f4", "i8", "i4"]))
    value = {} if dtype == "f4" and d.chance(0.3) else {"value": numpy_helper.from_array(np.array([3], dtype))}
    return d.op("Add", x, d.op("ConstantOfShape", d.op("Shape", x) if d.chance() else d.constant(shape), **value))


@form()
def grid(d):
    x, dtype = d.input([2, 4]), d.pick(["i8", "i8", "i4", "f4"])
    start, limit, step = d.pick([(0, 4, 1), (1, 9, 2), (4, 0, -1)])
    end = d.constant(limit, dtype)
    if limit == 4 and d.chance():
        end = d.op("Gather", d.op("Shape", x), d.constant(1))
        end = end if dtype == "i8" else d.op("Cast", end, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    return d.op("Add", x, d.as_float(d.op("Range", d.constant(start, dtype), end, d.constant(step, dtype))))


@form(3)
def pad(d):
    rank = len(shape := d.picture() if d.chance(0.7) else d.shape(2, 5))
    padded = d.pick([range(rank)[-2:]] * 3 + [range(rank)[1:3], range(rank)])
    pads = [d.pick([0, 1, 1, 1, 2, -1]) if axis in padded else 0 for axis in [*range(rank)] * 2]
    x, value = d.input(shape), d.pick([None, None, 0.0, 0.0, 0.5])
    attributes = d.some(mode=d.pick(["constant", "constant", "reflect", "edge"]))
    if d.opset < 11:
        return d.op("Pad", x, pads=pads, **attributes, **({} if value is None else {"value": value}))
    rest = d.pick([[], [""]]) if value is None else [d.constant(value, "f4")]
    return d.op("Pad", x, d.sizes(pads), *rest, **attributes)


@form(5)
def resize(d):
    x, scale = d.input(shape := d.picture()), d.pick([2, 2, 2, 3, 1.5, 0.5])
    scales = [1, scale, scale, 1] if d.chance(0.1) else [1, 1, scale, scale]
    attributes = {"mode": d.pick(["nearest", "linear"])} if d.chance(0.9) else {}
    if d.opset < 11:
        return d.op("Upsample" if d.opset == 9 else "Resize", x, d.constant(scales, "f4"), **attributes)
    if d.chance(0.85):
        transforms = "asymmetric asymmetric half_pixel pytorch_half_pixel align_corners tf_half_pixel_for_nn"
        attributes["coordinate_transformation_mode"] = d.pick(transforms.split()[: 5 + (d.opset < 13)])
    if d.chance(0.75):
        attributes["nearest_mode"] = d.pick(["floor"] * 3 + ["round_prefer_floor", "round_prefer_ceil", "ceil"])

    def nothing():
        return "" if d.opset >= 13 and d.chance(0.7) else d.constant([], "f4")

    if d.chance():
        return d.op("Resize", x, nothing(), d.constant(scales, "f4"), **attributes)
    sizes = [int(size * factor) for size, factor in zip(shape, scales, strict=True)]
    return d.op("Resize", x, nothing(), nothing(), d.sizes(sizes), **attributes)


@form()
def blocks(d):
    if d.chance():
        return d.op("SpaceToDepth", d.input([d.between(1, 2), 2, 4, 6]), blocksize=2)
    attributes = d.some(mode=d.pick(["DCR", "CRD"])) if d.opset >= 11 else {}
    return d.op("DepthToSpace", d.input([d.between(1, 2), 8, 2, 3]), blocksize=2, **attributes)


@form()
def cumulative_sum(d):
    shape = d.shape(1, 3)
    return d.op("CumSum", d.input(shape), d.constant(d.axis(len(shape))), **d.some(**d.some(exclusive=1, reverse=1)))


def _finish(draft, results, name):
    """Raises if the graph is not valid ONNX at its opset."""
    results = [results] if isinstance(results, str) else results
    outputs = [onnx.ValueInfoProto(name=result) for result in results]
    used = {name for node in draft.nodes for name in node.input}
    nodes = [node for node in draft.nodes if node.op_type != "Constant" or node.output[0] in used]
    weights = [tensor for tensor in draft.weights if tensor.name in used]
    graph = helper.make_graph(nodes, "graph", draft.inputs, outputs, weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", draft.opset)], ir_version=7)
    answers = Session(proto, threads=1)(draft.feeds)
    dynamic = any(dim.dim_param for value in draft.inputs for dim in value.type.tensor_type.shape.dim)
    for value, data in zip(proto.graph.output, answers, strict=True):
        shape = [None] * data.ndim if dynamic else data.shape
        value.CopyFrom(helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(data.dtype), shape))
    onnx.checker.check_model(proto, full_check=True)
    return NodeTest(f"{name}/opset-{draft.opset}", proto, draft.feeds, answers)


def random_graph(seed, number):
    """The forms take turns. Draws again until the graph is valid, has an input, and gives finite numbers."""
    make = FORMS[number % len(FORMS)]
    for attempt in range(200):
        draft = Draft(f"{seed}/{number}/{attempt}")
        try:
            test = _finish(draft, make(draft), f"seed-{seed}/{number}/{make.__name__}")
        except (CannotRun, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            continue
        if test.inputs and all(data.size and np.isfinite(data).all() for data in test.outputs):
            return test
    raise AssertionError(f"{make.__name__} makes no valid graph")


def random_graphs(seed, count):
    return [random_graph(seed, number) for number in range(count)]


def plain_graphs():
    """Graphs that every parser takes."""
    first, second = Draft("plain"), Draft("plain")
    first.opset = second.opset = 11
    x, weights = first.input([1, 2, 4, 4]), first.constant(first.numbers([4, 2, 3, 3]))
    convolved = first.op("Relu", first.op("Conv", x, weights, kernel_shape=[3, 3]))
    flat = second.op("Reshape", second.input([1, 2, 4]), second.constant([1, -1]))
    ranked = second.op("TopK", flat, second.constant([3]), outputs=2, axis=1)
    return [_finish(first, convolved, "plain/conv"), _finish(second, ranked, "plain/top-k")]
