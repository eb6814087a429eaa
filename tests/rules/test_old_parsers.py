"""Forms that the old parsers refuse or misread, by their source or when run: on which versions, and the repair for each."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.small_graphs import Given, assert_repaired, chain, parse, single

from trtfit import rules, targets
from trtfit.graph.edit import constant
from trtfit.lower.precision import int8

VERSIONS = ["7.1", "7.2", "8.0", "8.2", "8.4", "8.5", "8.6", "10.0"]
WEIGHTS = "float[3,2] w = {1,2,3,4,5,6}"
KERNEL = "float[1,1,3,3] w = {1,2,3,4,5,6,7,8,9}"

# ruff: noqa: E501 (a case reads best on one line)
# rule, first and last version that it blocks, opset, graph
# fmt: off
CASES = [
    ("bool-constant", "7.1", "7.2", 11, "(float[2,3] x) => (float[2,3] y) <bool[3] m = {1,0,1}, float z = {9}> { y = Where(m, x, z) }"),
    ("bool-constant", "7.1", "7.2", 11, "(bool[3] x) => (bool[3] y) { m = Constant<value = bool {0}>() y = Or(x, m) }"),
    ("negative-index", "7.1", "8.0", 11, "(float[5] x) => (float[2] y) <int64[2] i = {0,-1}> { y = Gather(x, i) }"),
    ("negative-index", "8.0", "8.0", 11, "(float[5] x) => (float[2] y) <int64[2] i = {0,-1}> { y = GatherElements(x, i) }"),
    ("matrix-form", "7.1", "8.2", 11, f"(float[4,3] x) => (float[4,2] y) <{WEIGHTS}> {{ y = Gemm(x, w) }}"),
    ("matrix-form", "7.1", "7.2", 11, f"(float[4,2] x) => (float[4,3] y) <{WEIGHTS}> {{ y = Gemm<alpha=2.0, transB=1>(x, w) }}"),
    ("matrix-form", "7.2", "8.2", 11, f"(float[3,3] x) => (float[3,2] y) <{WEIGHTS}, float[2] b = {{1,2}}> {{ y = Gemm<transA=1>(x, w, b) }}"),
    ("matrix-form", "7.2", "8.2", 11, f"(float[4,3] x) => (float[4,2] y) <{WEIGHTS}, float[1] b = {{1}}> {{ y = Gemm(x, w, b) }}"),
    ("matrix-form", "7.1", "8.2", 11, "(float[4,1] x, float[1,2] w, float[2] b) => (float[4,2] y) { y = Gemm<beta=0.5>(x, w, b) }"),
    ("matrix-form", "7.1", "7.2", 11, "(float[2,4,3] x) => (float[2,4] y) <float[3] v = {1,2,3}> { y = MatMul(x, v) }"),
    ("matrix-form", "7.1", "7.2", 11, f"(float[3] x) => (float[2] y) <{WEIGHTS}> {{ y = MatMul(x, w) }}"),
    ("matrix-form", "7.1", "10.0", 11, "(float[3] x, float[4,3,2] w) => (float[4,2] y) { y = MatMul(x, w) }"),
    ("constant-form", "7.1", "8.6", 13, "(float[6] x) => (float[2,3] y) { s = Constant<value_ints=[2,3]>() y = Reshape(x, s) }"),
    ("constant-form", "7.1", "8.6", 13, "(float[6] x) => (float y) { i = Constant<value_int=2>() y = Gather(x, i) }"),
    ("constant-form", "7.1", "7.2", 11, "(float[2,3,1] x) => (float[2,3,1] y) <float[1,3,2] w = {1,2,3,4,5,6}> { t = Transpose(w) y = Add(x, t) }"),
    ("constant-form", "7.1", "8.2", 11, "(int32[2,1] x) => (int32[2,1] y) <int32[1,2] w = {1,2}> { t = Transpose(w) y = Add(x, t) }"),
    ("constant-form", "7.1", "8.0", 11, f"(float[2] x) => (float[1,2] y) <{WEIGHTS}> {{ n = ReduceL2<axes=[0]>(w) y = Div(x, n) }}"),
    ("flatten-form", "7.1", "8.4", 11, "(float[2,3] x) => (float[1,6] y) { r = Relu(x) y = Flatten<axis=0>(r) }"),
    ("flatten-form", "7.1", "8.4", 11, "(float[3] x) => (float[3,1] y) { r = Relu(x) y = Flatten(r) }"),
    ("flatten-form", "7.1", "8.4", 11, "(float[2,3] x) => (float[2,3] y) { f = Flatten(x) y = Relu(f) }"),
    ("flatten-form", "7.1", "8.0", 11, "(float[2,3,4] x) => (float[24,1] y) { y = Flatten<axis=3>(x) }"),
    ("empty-input", "7.1", "8.0", 11, """(float[1,1,2,2] x) => (float[1,1,4,2] y) <int64[8] p = {0,0,1,0,0,0,1,0}> { y = Pad(x, p, "") }"""),
    ("empty-input", "7.1", "10.0", 11, """(float[1,1,2,2] x) => (float[1,1,2,2] y) <float[1,1,1,1] w = {2}> { y = Conv(x, w, "") }"""),
    ("empty-input", "7.1", "10.0", 11, f"""(float[4,3] x) => (float[4,2] y) <{WEIGHTS}> {{ y = Gemm(x, w, "") }}"""),
    ("empty-input", "7.1", "8.2", 11, "(float[3] x) => (float[3] y) <float[0] e = {}> { y = Concat<axis=0>(e, x) }"),
    ("empty-input", "7.1", "7.2", 11, "(float[1,1] x) => (float y) <int64[0] e = {}> { y = Reshape(x, e) }"),
    ("backward-slice", "7.1", "7.2", 11, """(float[4,5] x) => (float[2,5] y)
        <int64[2] a = {1,9}, int64[2] b = {3,-9}, int64[2] c = {0,1}, int64[2] d = {1,-1}> { y = Slice(x, a, b, c, d) }"""),
    ("half-storage", "7.1", "8.2", 11, "(float16[2] x) => (float16[2] y) <float16[2] c = {15360,16384}> { y = Add(x, c) }"),
    ("pad-form", "7.1", "8.2", 11, "(int32[3] x) => (int32[5] y) <int64[2] p = {1,1}, int32 v = {7}> { y = Pad(x, p, v) }"),
    ("pad-form", "7.1", "8.6", 18, """(float[2,3] x) => (float[2,5] y) <int64[2] p = {1,1}, int64[1] a = {1}> { y = Pad(x, p, "", a) }"""),
    ("pool-form", "7.1", "8.4", 11, "(float[1,2,5,6] x) => (float[1,2,3,7] y) { y = AveragePool<kernel_shape=[3,3], strides=[2,1], pads=[2,1,0,2]>(x) }"),
    ("clip-bounds", "7.1", "10.0", 11, """(float[3] x) => (float[3] y) { y = Clip(x, "") }"""),
    ("softmax-axis", "8.0", "8.5", 13, "(float[3] x) => (float[3] y) { y = Softmax<axis=-1>(x) }"),
    ("top-k-form", "7.1", "8.4", 11, "(float[3] x) => (int64 y) { y = ArgMax<keepdims=0>(x) }"),
    ("pool-form", "7.1", "10.0", 11, "(float[1,1,2,5] x) => (float[1,1,?,?] y) { y = MaxPool<kernel_shape=[1,2], strides=[2,2], ceil_mode=1>(x) }"),
    ("operator-form", "7.1", "8.2", 11, "(float16[3] x, bool[3] m) => (float16[3] y) { f = Floor(x) y = Where(m, x, f) }"),
    ("float-range", "7.1", "8.0", 11, "(int32 x) => (int32[?] y) <int32 end = {9}, int32 step = {2}> { y = Range(x, end, step) }"),
    ("backward-slice", "7.1", "7.2", 11, """(float[3,6,6] x) => (float[?,?,?] y) <int64[2] a = {0,0}, int64[2] c = {1,2}>
        { s = Shape(x) b = Gather(s, c) y = Slice(x, a, b, c, c) }"""),
    ("int64", "7.1", "8.6", 11, """(float[6] x) => (float[?] y) <int64[1] a = {1}, int64[1] far = {9223372036854775801}>
        { s = Shape(x) b = Add(s, far) y = Slice(x, a, b) }"""),
    *(("transposed-padding", "7.1", "10.0", 11, f"(float[1,1,3,4] x) => (float[1,1,?,?] y) <{KERNEL}> {{ y = ConvTranspose<strides=[2,2], {form}>(x, w) }}")
      for form in ('auto_pad="VALID", output_padding=[1,1]', 'auto_pad="SAME_UPPER", output_padding=[1,0]', 'auto_pad="SAME_LOWER", output_padding=[0,1]',
                   'auto_pad="SAME_UPPER", output_shape=[6,7]', "output_shape=[6,7]")),
    ("layer-name", "7.1", "7.1", 11, """(float[4] x) => (float[2] y, float[2] z) { ["split"] a, y = Split(x) ["split_1"] z = Relu(a) }"""),
]
READ_RIGHTLY = [
    f"(float[1,1,3,4] x) => (float[1,1,5,7] y) <{KERNEL}> {{ y = ConvTranspose<strides=[2,2], output_shape=[5,7]>(x, w) }}",
    f"(float[4,3] x) => (float[4,2] y) <{WEIGHTS}, float[2] b = {{1,2}}> {{ y = Gemm(x, w, b) }}",
    "(float[4,3] x, float[3,2] w) => (float[4,2] y) { y = Gemm(x, w) }",
    "(float[3] x, float[3] v) => (float y) { y = MatMul(x, v) }",
    "(float[2,3] x) => (float[2,3] y) { r = Relu(x) y = Flatten(r) }",
    f"(float[2,3] x) => (float[2,3] y) <{WEIGHTS}> {{ t = Transpose(w) y = Add(x, t) }}",
    "(float[5] x) => (float[5] y) <int64[1] a = {-1}, int64[1] b = {-2147483648}, int64[1] c = {0}> { y = Slice(x, a, b, c, a) }",
]
# Repairs that choose by a mask.
MASKED = [
    (11, "(float[2,3] x) => (float[2,5] y) <int64[4] p = {0,1,0,1}, float v = {7}> { y = Pad(x, p, v) }"),
    (14, "(float[3,3] x) => (float[3,3] y) { y = Trilu(x) }"),
    (11, "(bool[2] x) => (bool[4] y) <bool[2] m = {0,1}> { y = Concat<axis=0>(x, m) }"),
    (13, """(float[1,1,4,4] x) => (float[1,1,5,5] y) <float[8] r = {0,0,0.5,0.5,1,1,1.5,1.5}, int64[4] s = {1,1,5,5}>
        { y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(x, r, "", s) }"""),
]
# fmt: on


def blockers(model, version):
    return {finding.rule for finding in rules.check(model, targets.find(f"trt-{version}")) if finding.blocks}


@pytest.mark.parametrize(("rule", "first", "last", "opset", "text"), CASES, ids=[case[0] for case in CASES])
def test_blocked_on_just_those_versions_and_repaired_exactly(rule, first, last, opset, text):
    model, concerned = parse(opset, text), VERSIONS[VERSIONS.index(first) : VERSIONS.index(last) + 1]
    assert [version for version in VERSIONS if rule in blockers(model, version)] == concerned
    for version in {first, last}:
        assert all(repair.exact for repair in assert_repaired(model, target=f"trt-{version}")[1])


@pytest.mark.parametrize("text", READ_RIGHTLY)
def test_their_neighbours_pass(text):
    assert not [version for version in VERSIONS if blockers(parse(11, text), version)]


@pytest.mark.parametrize(("opset", "text"), MASKED)
def test_no_repair_writes_a_bool_constant_for_tensorrt_7(opset, text):
    graph = assert_repaired(parse(opset, text))[0].graph
    assert ir.DataType.BOOL not in {value.dtype for value in graph.initializers.values()}


def test_a_constant_matrix_is_kept_from_the_fully_connected_layer_of_8_2():
    model = parse(11, f"(float[4,3] x) => (float[4,2] y) <{WEIGHTS}> {{ y = MatMul(x, w) }}")
    assert [finding.kind for finding in rules.check(model, targets.find("trt-8.2"))] == [rules.Kind.UNKNOWN]
    assert not rules.check(assert_repaired(model, target="trt-8.2")[0], targets.find("trt-8.2"))


@pytest.mark.parametrize(
    ("nodes", "shares"),
    [
        ("n = BatchNormalization(x, a, b, c, d) y = Conv(n, w, b)", True),
        ("n = BatchNormalization(x, a, b, c, d) y = BatchNormalization(n, a, b, c, d)", True),
        ("y = BatchNormalization(x, a, a, c, d)", True),
        ("n = BatchNormalization(x, a, b, c, d) y = Conv(n, w, c)", False),
    ],
)
def test_a_batch_normalization_gets_a_scale_and_bias_of_its_own_on_8_0_and_8_2(nodes, shares):
    constants = ", ".join(f"float[1] {name} = {{{value}}}" for value, name in enumerate("abcd", 2))
    model = parse(11, f"(float[1,1,3,3] x) => (float[1,1,h,h] y) <{KERNEL}, {constants}> {{ {nodes} }}")
    found = {version: rules.check(model, targets.find(f"trt-{version}")) for version in VERSIONS}
    concerned = [version for version in VERSIONS if "weights-name" in {finding.rule for finding in found[version]}]
    assert concerned == ["8.0", "8.2"] * shares
    for version in concerned:
        graph = ir.to_proto(assert_repaired(model, target=f"trt-{version}")[0]).graph
        read = [name for node in graph.node for name in node.input]
        named = [name for node in graph.node if node.op_type == "BatchNormalization" for name in node.input[1:3]]
        assert named and all(read.count(name) == 1 for name in named)


def test_a_constant_without_elements_is_refused():
    model = parse(11, "(float[2,0] x) => (float[2,0] y) <float[0] e = {}> { y = Add(x, e) }")
    assert [version for version in VERSIONS if blockers(model, version)] == VERSIONS[:4]


def test_float16_constants_are_written_as_raw_bytes():
    repaired, _ = assert_repaired(
        parse(*next(case[3:] for case in CASES if case[0] == "half-storage")), None, "trt-8.2"
    )
    assert [tensor.raw_data for tensor in ir.to_proto(repaired).graph.initializer] == [np.float16([1, 2]).tobytes()]


@pytest.mark.parametrize(
    ("start", "end", "step", "misread"),
    [
        (3, 1, -1, False),
        (-1, -(2**31), -2, True),  # one too many
        (-1, -6, -1, True),  # misses the first
        (2**31 - 1, 0, -1, True),  # starts past the end
    ],
)
def test_backward_slices(start, end, step, misread):
    length = 6 if step == -2 else 5
    bounds = (np.array([number]) for number in (start, end, 0, step))
    model, feeds = single("Slice", 11, [Given(np.arange(length, dtype=np.float32)), *bounds])
    assert bool(blockers(model, "7.1")) == misread
    if end:  # ONNX Runtime has its own view of INT32's largest number
        assert_repaired(model, feeds)


def test_every_backward_slice_of_a_short_axis_is_repaired():
    for start, end, step in itertools.product((-9, -1, 2, 9), (-(2**31), -5, 1), (-1, -2)):
        bounds = (np.array([number]) for number in (start, end, 0, step))
        assert_repaired(*single("Slice", 11, [Given(np.arange(4, dtype=np.float32)), *bounds]))


@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 3, 4, 5), (2, 3, 2, 3, 4), (1, 3, 2, 2, 2, 2)])
@pytest.mark.parametrize("target", ["trt-7.1", "trt-8.5"])
def test_instance_normalisation_is_written_out_so_that_it_needs_no_plugin(shape, target):
    random = np.random.default_rng(0)
    data, scale, bias = (random.normal(3, 2, size).astype(np.float32) for size in (shape, 3, 3))
    repaired, _ = assert_repaired(*single("InstanceNormalization", 11, [Given(data), scale, bias], epsilon=0.5), target)
    assert "InstanceNormalization" not in {node.op_type for node in repaired.graph}


def test_int8_gives_no_axis_beside_a_single_scale():
    def through_one_channel(build, x):
        gate = build.op("Conv", x, np.ones((1, 16, 1, 1), np.float32))
        return build.op("Mul", x, build.op("Sigmoid", gate))

    model, pictures = chain(through_one_channel)
    quantised = int8.quantise(model, int8.calibrate(model, pictures))
    onnx.checker.check_model(ir.to_proto(quantised), full_check=True)
    of_weights = [n for n in quantised.graph if n.op_type == "QuantizeLinear" and constant(n.inputs[0]) is not None]
    assert [dict(node.attributes) for node in of_weights] == [{}]
    assert not blockers(quantised, "8.0")
