"""Each rule's smallest case: what it finds on TensorRT 7.1, from which version on it is gone, and its repair."""

import runpy
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from support.small_graphs import Given, assert_repaired, parse, run, single

from trtfit import Refused, rules, targets
from trtfit.core.facts.jetson import dotted
from trtfit.core.facts.parser_messages import BY_KEY, MESSAGES
from trtfit.graph.fold import fold
from trtfit.rules import Kind
from trtfit.rules.catalogue import RULES

OLDEST = targets.find("trt-7.1")
REFUSED, WRONG = Kind.REFUSED, Kind.WRONG

# ruff: noqa: E501 (a case reads best on one line)
# rule, kind, first version without it, opset, graph
# fmt: off
REPAIRED = [
    ("uint8", REFUSED, "8.5", 11, "(uint8[1,4,4,3] x) => (float[1,4,4,3] y) { y = Cast<to=1>(x) }"),
    ("uint8", REFUSED, "8.5", 11, "(float[9] x) => (float[9] y) { a = Abs(x) b = Cast<to=2>(a) y = Cast<to=1>(b) }"),
    ("double", REFUSED, "8.0", 11, "(double[3] x) => (double[3] y) <double c = {0.1}> { y = Mul(x, c) }"),
    ("squeeze-axes", REFUSED, "8.0", 13, "(float[2,3] x) => (float[2,3,1] y) <int64[1] a = {-1}> { y = Unsqueeze(x, a) }"),
    ("squeeze-axes", REFUSED, "8.0", 11, "(float[1,3] x) => (float[3] y) { y = Squeeze(x) }"),
    ("split-sizes", WRONG, "10.0", 18, "(float[7] x) => (float[4] y, float[3] z) { y, z = Split<num_outputs=2>(x) }"),
    ("reduce-axes", WRONG, "8.0", 13, "(float[2,3] x) => (float[1,3] y) <int64[1] a = {0}> { y = ReduceSum(x, a) }"),
    ("softmax-axis", WRONG, "8.0", 13, "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }"),
    ("resize-mode", REFUSED, "8.5", 13, """(float[1,1,4,4] x) => (float[1,1,8,8] y) <float[4] s = {1,1,2,2}>
        { y = Resize<mode="cubic">(x, "", s) }"""),
    ("resize-mode", WRONG, "8.0", 13, """(float[1,1,4,4] x) => (float[1,1,7,9] y) <int64[4] s = {1,1,7,9}>
        { y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, "", "", s) }"""),
    ("pad-form", REFUSED, "8.2", 11, """(float[1,1,3,3] x) => (float[1,1,5,5] y) <int64[8] p = {0,0,1,1,0,0,1,1}>
        { y = Pad<mode="reflect">(x, p) }"""),
    ("clip-bounds", REFUSED, "8.2", 11, "(float[5] x, float low) => (float[5] y) { y = Clip(x, low) }"),
    ("computed-operand", REFUSED, "8.6", 11, """(float[9] x, float[2] like) => (float[2] y)
        { k = Shape(like) y, i = TopK(x, k) }"""),
    ("computed-weights", REFUSED, "8.4", 11, """(float[1,1,3,3] x, float[1] b) => (float[1,1,3,3] y)
        <float[1,1,1,1] w = {2}> { y = Conv(x, w, b) }"""),
    ("top-k-form", WRONG, "8.5", 11, "(float[9] x) => (float[2] y) <int64[1] k = {2}> { y, i = TopK<largest=0>(x, k) }"),
    ("float-range", REFUSED, "8.4", 11, """(float[5] x) => (float[5] y) <float a = {0}, float d = {1}>
        { n = Size(x) f = Cast<to=1>(n) r = Range(a, f, d) y = Mul(x, r) }"""),
    ("shape-range", WRONG, "10.0", 15, "(float[2,3,4] x) => (int64[1] y) { y = Shape<start=-1>(x) }"),
    ("slice-axes", REFUSED, "11.0", 13, "(float[4,3] x) => (float[2,3] y) <int64[1] a = {1}, int64[1] b = {3}> { y = Slice(x, a, b) }"),
    ("mod", REFUSED, "8.5", 13, "(int32[9] x) => (int32[9] y) <int32 c = {3}> { y = Mod(x, c) }"),
    ("scatter", REFUSED, "8.2", 11, """(float[4] x, float[2] u) => (float[4] y) <int64[2,1] i = {3,0}>
        { y = ScatterND(x, i, u) }"""),
    ("gather-by-element", REFUSED, "8.2", 11, "(float[5,6] x, int64[3,2] i) => (float[3] y) { y = GatherND(x, i) }"),
    ("negative-index", WRONG, "8.2", 11, "(float[5] x) => (float y) <int64 i = {-1}> { y = Gather(x, i) }"),
    ("layer-norm", REFUSED, "8.6", 17, "(float[2,3] x, float[3] w) => (float[2,3] y) { y = LayerNormalization(x, w) }"),
    ("new-activation", REFUSED, "8.4", 14, "(float[9] x) => (float[9] y) { y = HardSwish(x) }"),
    ("integer-math", REFUSED, "8.0", 11, "(int64[9] x) => (int64[9] y) { y = Abs(x) }"),
    ("bool-data", REFUSED, "8.0", 11, "(bool[3] x) => (bool[6] y) { y = Concat<axis=0>(x, x) }"),
    ("dropout", REFUSED, "8.0", 12, "(float[3] x) => (float[3] y) { y, mask = Dropout(x) }"),
    ("constant-form", REFUSED, "8.0", 13, "(float[3] x) => (float[3] y) { c = Constant<value_float=2.0>() y = Mul(x, c) }"),
    ("missing-operator", REFUSED, "8.0", 16, "(float[9] x, float[9] z) => (bool[9] y) { y = GreaterOrEqual(x, z) }"),
    ("pool-form", REFUSED, None, 12, """(float[1,1,4,4] x) => (float[1,1,3,3] y)
        { y, i = MaxPool<kernel_shape=[2,2]>(x) }"""),
    ("transposed-padding", WRONG, None, 11, """(float[1,1,2,2] x) => (float[1,1,5,5] y) <float[1,1,2,2] w = {1,2,3,4}>
        { y = ConvTranspose<strides=[2,2], auto_pad="VALID", output_padding=[1,1]>(x, w) }"""),
    ("if-condition", REFUSED, "8.0", 13, """(float[3] x, bool c) => (float[3] y)
        { y = If(c) <then_branch = a () => (float[3] p) { p = Relu(x) }, else_branch = b () => (float[3] q) { q = Neg(x) }> }"""),
    ("loop", REFUSED, "8.0", 13, """(float[3] x) => (float[3] y) <int64 n = {3}>
        { y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] s) => (bool d, float[3] t)
        { d = Identity(c) f = Cast<to=1>(i) t = Add(s, f) }> }"""),
]
BEYOND_REPAIR = [
    ("missing-operator", "JetPack 5.1", 13, "(float[9] x) => (int64[1,N] y) { y = NonZero(x) }"),
    ("computed-operand", "JetPack 6.0", 11, "(float[9] x, int64[1] k) => (float[K] y) { y, i = TopK(x, k) }"),
    ("scatter", "JetPack 4.6", 11, "(float[4] x, int64[2,1] i, float[2] u) => (float[4] y) { y = ScatterND(x, i, u) }"),
    ("nms-form", "JetPack 5.1", 11, "(float[1,9,4] b, float[1,1,9] s) => (int64[N,3] y) { y = NonMaxSuppression(b, s) }"),
    ("top-k-form", "No known", 11, "(float[9] x) => (float[10] y) <int64[1] k = {10}> { y, i = TopK(x, k) }"),
    ("unsupported-type", "No known", 13, "(uint32[9] x) => (uint32[9] y) { y = Add(x, x) }"),
    ("int64", "JetPack 6.1", 13, "(int64[9] x) => (int64[9] y) <int64 c = {5000000000}> { y = Add(x, c) }"),
    ("quantization-form", "before quantisation", 13, "(float[9] x) => (uint8[9] y) <float s = {1}> { y = QuantizeLinear(x, s) }"),
    ("shape-from-data", "No known", 11, "(float[6] x, float[2] f) => (float[A,B] y) { s = Cast<to=7>(f) y = Reshape(x, s) }"),
]
HARMLESS = [
    (13, "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=-1>(x) }"),
    (13, "(float[2,3,1] x) => (float[2,3,1] y) { y = Softmax<axis=1>(x) }"),
    (13, "(float[6] x) => (float[3] y, float[3] z) <int64[2] s = {3,3}> { y, z = Split(x, s) }"),
    (18, "(float[1,3] x) => (float[1,1] y) <int64[1] a = {1}> { y = ReduceMean(x, a) }"),
    (18, "(float[2,3] x) => (float[1,1] y) <int64[2] a = {0,1}> { y = ReduceMax(x, a) }"),
    (11, "(float[1,1,3,3] x) => (float[1,1,5,5] y) <int64[8] p = {0,0,1,1,0,0,1,1}> { y = Pad(x, p) }"),
    (11, "(float[9] x) => (float[2] y) <int64[1] k = {2}> { v, i = TopK(x, k) y = Gather(x, i) }"),
]
# fmt: on


@pytest.mark.parametrize(("rule", "kind", "fixed_in", "opset", "text"), REPAIRED, ids=[case[0] for case in REPAIRED])
def test_finds_and_repairs(rule, kind, fixed_in, opset, text):
    model = parse(opset, text)
    before = str(model)
    finding = next(finding for finding in rules.check(model, OLDEST) if finding.blocks)
    assert (finding.rule, finding.kind, finding.fixed_in and dotted(finding.fixed_in.version)) == (rule, kind, fixed_in)
    assert str(model) == before
    if fixed_in:
        assert not [each for each in rules.check(model, targets.find(f"trt-{fixed_in}")) if each.blocks]
    assert_repaired(model)


@pytest.mark.parametrize(("rule", "way_out", "opset", "text"), BEYOND_REPAIR, ids=[case[0] for case in BEYOND_REPAIR])
def test_refuses_with_the_rule_and_the_way_out(rule, way_out, opset, text):
    with pytest.raises(Refused, match=rf"(?s)node '.*\[{rule}\].*{way_out}"):
        rules.repair(fold(parse(opset, text)), OLDEST)


@pytest.mark.parametrize(("opset", "text"), HARMLESS)
def test_a_form_that_is_read_rightly_is_no_finding(opset, text):
    assert rules.check(parse(opset, text), OLDEST) == []
    assert_repaired(parse(opset, text))


def test_a_computed_kernel_needs_its_shape_stated():
    text = "(float[1,2,5,5] x, float[4,2,3,1] w) => (float[1,4,3,5] y) { y = Conv(x, w) }"
    model, target = parse(13, text), targets.find("trt-8.5")
    assert [finding.rule for finding in rules.check(model, target) if finding.blocks] == ["kernel-shape"]
    assert not rules.check(model, targets.find("rtx"))
    repaired, _ = rules.repair(model, target)
    assert [tuple(node.attributes.get_ints("kernel_shape")) for node in repaired.graph] == [(3, 1)]
    assert not rules.check(repaired, target)


def test_a_loop_that_stays_is_checked_and_repaired_inside():
    model = parse(
        18,
        """(float[3] x, int64 n) => (float[3] y)
        { y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] s) => (bool d, float[3] t)
          { d = Identity(c) t = Mish(s) }> }""",
    )
    assert [finding.rule for finding in rules.check(model, OLDEST) if finding.blocks] == ["new-activation"]
    assert_repaired(model, {"x": np.float32([1, -2, 3]), "n": np.array(2)})


def test_whole_number_upsampling_keeps_the_layer_only_where_it_is_sound():
    x, none = Given(np.random.default_rng(0).random((1, 2, 3, 3), np.float32)), np.zeros(0, np.float32)
    attributes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    model, feeds = single("Resize", 11, [x, none, np.float32([1, 1, 2, 2])], **attributes)
    assert {node.op_type for node in assert_repaired(model, feeds, "trt-7.1")[0].graph} == {"Gather"}
    assert [node.op_type for node in assert_repaired(model, feeds, "trt-8.2")[0].graph] == ["Resize"]


def test_layer_normalization_keeps_every_tensor_within_fp16():
    model = parse(
        13,
        """(float[2,8] x) => (float[2,8] y) <float two = {2}, float e = {0.00001}>
        { m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)
          a = Add(v, e) s = Sqrt(a) y = Div(d, s) }""",
    )
    feeds = {"x": np.float32([np.linspace(-3000, 3000, 8), np.zeros(8)])}
    assert [(finding.rule, finding.kind) for finding in rules.check(model, OLDEST)] == [("layer-norm", Kind.FP16)]
    repaired, _ = assert_repaired(model, feeds)
    assert rules.check(repaired, OLDEST) == []

    def largest(model):
        model.graph.outputs.extend(node.outputs[0] for node in list(model.graph)[:-1])
        return max(np.abs(tensor).max() for tensor in run(model, feeds))

    assert largest(repaired) < 65504 < largest(fold(model))


def test_int64_inputs_and_outputs_are_declared_as_the_engine_binds_them():
    model = parse(13, "(int64[4] x) => (int64[4] y) { y = Add(x, x) }")
    for target, dtype in (("trt-8.6", ir.DataType.INT32), ("trt-10.3", ir.DataType.INT64)):
        graph = assert_repaired(model, target=target)[0].graph
        assert (graph.inputs[0].dtype, graph.outputs[0].dtype) == (dtype, dtype)


def test_only_an_inexact_repair_is_marked_so():
    model = parse(18, "(float[4] x, double[4] d) => (float[4] y, double[4] z) { y = Mish(x) z = Neg(d) }")
    exact = {repair.rule: repair.exact for repair in assert_repaired(model)[1]}
    assert exact == {"double": False, "new-activation": True, "opset": True}


@pytest.mark.parametrize(
    ("target", "changes", "problem"),
    [
        ("trt-7.1", {}, None),
        ("trt-7.1", {"clipBoxes": None}, "lacks a field"),
        ("trt-8.2", {"keepTopK": 60}, "writes no detections"),
        ("trt-8.2", {"topK": 200}, "reads past them"),
        ("trt-8.4", {"topK": 200}, None),
        ("trt-11", {}, "no plugin"),
        ("rtx", {}, "no plugin"),
    ],
)
def test_nms_plugin(target, changes, problem):
    fields = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": 3, "topK": 50, "keepTopK": 10}
    fields.update(isNormalized=1, clipBoxes=0, scoreThreshold=0.25, iouThreshold=0.5)
    fields.update(changes)
    operands = [Given(np.zeros(shape, np.float32)) for shape in ((1, 99, 1, 4), (1, 99, 3))]
    model, _ = single("BatchedNMS_TRT", 11, operands, 4, **fields)
    model.graph[0].domain = "trt.plugins"
    found = [finding.problem for finding in rules.check(model, targets.find(target))]
    assert [problem in text for text in found] == [True] * (problem is not None)


def test_the_parser_messages_and_the_rules_refer_to_each_other():
    names = [rule.name for rule in RULES]
    assert len(set(names)) == len(names)
    assert {message.rule for message in MESSAGES} <= set(names)
    assert {fault.message for rule in RULES for fault in rule.faults if fault.message} <= set(BY_KEY)


def test_the_manual_is_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "rules_page.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run tools/rules_page.py"


def test_a_repair_that_needs_a_huge_table_is_refused():
    text = (
        "(float[30000,30000] x, float[1] u) => (float[30000,30000] y) <int64[1,2] i = {0,5}> { y = ScatterND(x, i, u) }"
    )
    with pytest.raises(Refused, match="a table of more than"):
        rules.repair(fold(parse(13, text)), OLDEST)
