"""Repairs keep ONNX Runtime's results, for random shapes, attributes, opsets and targets."""

import numpy as np
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from support.small_graphs import Given, assert_repaired, single

seeded = settings(
    max_examples=30,
    derandomize=True,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
)
TARGETS = st.sampled_from(["trt-7.1", "trt-7.1", "trt-8.0", "trt-8.2", "trt-8.5", "trt-10.3"])


def shapes(least=1, most=4, longest=6):
    return st.lists(st.integers(1, longest), min_size=least, max_size=most).map(tuple)


def distinct(shape, dtype=np.float32):
    """No ties, and both signs."""
    count = int(np.prod(shape))
    return (np.random.default_rng(count).permutation(count) - count // 2).reshape(shape).astype(dtype)


def axis_of(data, shape):
    return data.draw(st.integers(-len(shape), len(shape) - 1))


def ints(values):
    return np.array(values, np.int64)


@settings(seeded, max_examples=100)
@given(
    st.data(),
    TARGETS,
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners", "tf_half_pixel_for_nn"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    shapes(2, 2, 9),
)
def test_resize(data, target, mode, coordinates, rounding, sides):
    assume(coordinates != "tf_half_pixel_for_nn" or mode == "nearest")
    opset = 11 if coordinates == "tf_half_pixel_for_nn" else data.draw(st.sampled_from([11, 13, 18, 19]))
    none = np.zeros(0, np.float32) if opset == 11 else None
    if data.draw(st.booleans()):
        operands = [none, none, ints([1, 2, *data.draw(shapes(2, 2, 20))])]
    else:
        scales = [data.draw(st.sampled_from([0.5, 0.75, 1, 1.5, 2, 3, 4])) for _ in sides]
        lengths = np.multiply(scales, sides)
        assume(lengths.min() >= 1 and (coordinates != "align_corners" or not (lengths % 1).any()))
        assume((np.floor(lengths) != sides).any())  # ONNX Runtime copies the input where the size stays
        operands = [none, np.array([1, 1, *scales], np.float32)]
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    attributes["exclude_outside"] = int(mode == "cubic" and data.draw(st.booleans()))
    model, feeds = single("Resize", opset, [Given(distinct((1, 2, *sides))), *operands], **attributes)
    assert_repaired(model, feeds, target, 1e-3)


@seeded
@given(st.data(), TARGETS, st.sampled_from([7, 9, 10]), st.sampled_from(["nearest", "linear"]), shapes(2, 2))
def test_upsample_and_the_first_resize(data, target, opset, mode, sides):
    scales = [1.0, 1.0, *(data.draw(st.sampled_from([0.5] * (opset == 10) + [1.5, 2.0, 3.0])) for _ in sides)]
    x = Given(distinct((1, 2, *(2 * side for side in sides))))
    if opset == 7:
        model, feeds = single("Upsample", 7, [x], mode=mode, scales=scales)
    else:
        model, feeds = single("Resize" if opset == 10 else "Upsample", opset, [x, np.float32(scales)], mode=mode)
    assert_repaired(model, feeds, target)


@seeded
@given(st.data(), TARGETS, st.sampled_from([9, 11, 13, 19]), shapes(), st.sampled_from([0.0, 0.0, 2.5, -np.inf]))
def test_pad(data, target, opset, shape, value):
    mode = data.draw(st.sampled_from(["constant", "constant", "edge", "reflect"] + ["wrap"] * (opset == 19)))
    lowest = -1 if mode == "constant" else 0
    pads = [data.draw(st.integers(lowest * (length > 2), min(length - 1, 2))) for length in shape * 2]
    x = Given(distinct(shape))
    if opset < 11:
        model, feeds = single("Pad", opset, [x], pads=pads, mode=mode, value=value)
    else:
        model, feeds = single("Pad", opset, [x, ints(pads), np.float32(value)], mode=mode)
    assert_repaired(model, feeds, target)


@seeded
@given(st.data(), TARGETS, shapes(), st.sampled_from([np.float32, np.int32, np.int64]))
def test_clip(data, target, shape, dtype):
    bounds = [data.draw(st.sampled_from([None, dtype(bound), Given(dtype(bound))])) for bound in (-2, 3)]
    assert_repaired(*single("Clip", 13, [Given(distinct(shape, dtype)), *bounds]), target)


@seeded
@given(st.data(), TARGETS, st.sampled_from([11, 13, 18]), shapes(), st.sampled_from(["Softmax", "LogSoftmax"]))
def test_softmax(data, target, opset, shape, op):
    axis = axis_of(data, shape) if opset < 13 or data.draw(st.booleans()) else None
    assert_repaired(*single(op, opset, [Given(distinct(shape) / 50)], axis=axis), target)


@seeded
@given(st.data(), TARGETS, shapes(), st.sampled_from(["Sum", "Max", "Min", "Mean", "L1", "L2", "SumSquare"]))
def test_reductions(data, target, shape, op):
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), unique=True))
    axes = [axis - len(shape) * data.draw(st.booleans()) for axis in axes]
    noop = int(op in ("Sum", "Max", "Min", "Mean") and data.draw(st.booleans()))
    attributes = {"keepdims": data.draw(st.integers(0, 1)), "noop_with_empty_axes": noop}
    assert_repaired(*single(f"Reduce{op}", 18, [Given(distinct(shape)), ints(axes)], **attributes), target)


@seeded
@given(st.data(), TARGETS, shapes(), shapes(1, 3, 4), st.booleans())
def test_split(data, target, shape, sizes, by_count):
    axis = axis_of(data, shape)
    shape = [sum(sizes) if number == axis % len(shape) else length for number, length in enumerate(shape)]
    x, count = Given(distinct(shape)), len(sizes)
    if by_count:
        assume(-(-sum(sizes) // count) * (count - 1) < sum(sizes))
        assert_repaired(*single("Split", 18, [x], count, axis=axis, num_outputs=count), target)
    else:
        assert_repaired(*single("Split", 13, [x, ints(sizes)], count, axis=axis), target)


@seeded
@given(st.data(), TARGETS, shapes(longest=2), st.sampled_from([13, 21]))
def test_squeeze_and_unsqueeze(data, target, shape, opset):
    x = Given(distinct(shape))
    axes = data.draw(st.lists(st.integers(-len(shape) - 2, -1), unique=True, min_size=2, max_size=2))
    assert_repaired(*single("Unsqueeze", opset, [x, ints(axes)]), target)
    ones = [axis - len(shape) for axis, length in enumerate(shape) if length == 1]
    assert_repaired(
        *single("Squeeze", opset, [x, ints(ones[:1]) if ones and data.draw(st.booleans()) else None]), target
    )


@seeded
@given(st.data(), TARGETS, shapes(1, 5, 4), st.sampled_from([np.float32, np.int64]), st.integers(0, 1))
def test_top_k_and_arg_max(data, target, shape, dtype, flag):
    axis, x = axis_of(data, shape), distinct(shape, dtype)
    k = ints([data.draw(st.integers(1, shape[axis]))])
    assert_repaired(*single("TopK", 13, [Given(x), k], 2, axis=axis, largest=flag), target)
    attributes = {"axis": axis, "select_last_index": flag, "keepdims": data.draw(st.integers(0, 1))}
    assert_repaired(*single(data.draw(st.sampled_from(["ArgMax", "ArgMin"])), 13, [Given(x % 3)], **attributes), target)


@seeded
@given(st.data(), TARGETS, shapes(), st.sampled_from([np.int32, np.int64, np.float32]), st.booleans())
def test_mod(data, target, shape, dtype, fixed):
    divisor = np.array([data.draw(st.sampled_from([-7, -2, 1, 3, 80])) for _ in range(shape[-1])], dtype)
    fmod = int(dtype is np.float32 or data.draw(st.booleans()))
    operands = [Given(distinct(shape, dtype)), divisor if fixed else Given(divisor)]
    assert_repaired(*single("Mod", 13, operands, fmod=fmod), target)


@seeded
@given(st.data(), TARGETS, shapes(), st.sampled_from(["none", "none", "add", "mul", "max"]))
def test_scatter_nd(data, target, shape, reduction):
    depth = data.draw(st.integers(1, len(shape)))
    place = st.tuples(*(st.integers(0, length - 1) for length in shape[:depth]))
    indices = ints(data.draw(st.lists(place, min_size=1, max_size=6, unique=reduction == "none")))
    indices -= data.draw(st.booleans()) * ints(shape[:depth])
    updates = distinct((len(indices), *shape[depth:])) + 0.5
    operands = [Given(distinct(shape)), indices, Given(updates)]
    assert_repaired(*single("ScatterND", 18, operands, reduction=reduction), target)


@seeded
@given(st.data(), shapes())
def test_assignment_to_a_slice_needs_no_gather(data, shape):
    axis = axis_of(data, shape)
    start = data.draw(st.integers(0, shape[axis] - 1))
    rows = range(start, data.draw(st.integers(start + 1, shape[axis])))
    indices = np.stack([grid.take(rows, axis) for grid in np.indices(shape)], axis=-1)
    operands = [Given(distinct(shape)), indices, Given(distinct(indices.shape[:-1]) + 0.5)]
    repaired, _ = assert_repaired(*single("ScatterND", 13, operands))
    assert "Gather" not in {node.op_type for node in repaired.graph}


@seeded
@given(st.data(), TARGETS, shapes(), st.booleans())
def test_gathers(data, target, shape, fixed):
    random, x, wrap = np.random.default_rng(len(shape)), Given(distinct(shape)), np.asarray if fixed else Given
    axis = axis_of(data, shape)
    picks = [data.draw(st.integers(1, length)) for length in shape]
    indices = random.integers(-shape[axis], shape[axis], picks)
    assert_repaired(*single("GatherElements", 13, [x, wrap(indices)], axis=axis), target)
    assert_repaired(*single("Gather", 13, [x, wrap(indices.ravel()[:3])], axis=axis), target)
    batch = data.draw(st.integers(0, len(shape) - 1))
    lengths = ints(shape[batch : data.draw(st.integers(batch + 1, len(shape)))])
    indices = random.integers(-lengths, lengths, (*shape[:batch], 3, len(lengths)))
    assert_repaired(*single("GatherND", 13, [x, wrap(indices)], batch_dims=batch), target)


@seeded
@given(st.data(), TARGETS, shapes(2), st.sampled_from([1e-12, 1e-5, 0.1]), st.sampled_from([0.01, 1, 300]))
def test_layer_normalization(data, target, shape, epsilon, spread):
    axis = axis_of(data, shape)
    weights = distinct(shape[axis:]) / 7
    operands = [Given(distinct(shape) * np.float32(spread)), weights, data.draw(st.sampled_from([None, weights + 1]))]
    assert_repaired(*single("LayerNormalization", 17, operands, axis=axis, epsilon=epsilon), target, 1e-3)


@seeded
@given(TARGETS, shapes(), st.sampled_from([("HardSwish", None), ("Mish", None), ("Gelu", "none"), ("Gelu", "tanh")]))
def test_activations(target, shape, form):
    assert_repaired(*single(form[0], 20, [Given(distinct(shape) / 9)], approximate=form[1]), target)


@seeded
@given(TARGETS, shapes(), st.sampled_from(["Add", "Sub", "Mul", "Div", "Max", "Greater"]), st.integers(1, 255))
def test_arithmetic_on_bytes_wraps_as_before(target, shape, op, number):
    x = Given((distinct(shape, np.int64) * 37).astype(np.uint8))
    assert_repaired(*single(op, 14, [x, np.uint8(number)]), target, 0)


def test_top_k_beyond_the_limit_is_taken_in_rounds():
    model, feeds = single("TopK", 11, [Given(distinct((1, 2500))), ints([2100])], 2)
    repaired, _ = assert_repaired(model, feeds)
    assert [node.inputs[1].const_value.numpy()[0] for node in repaired.graph if node.op_type == "TopK"] == [
        1024,
        1024,
        52,
    ]
