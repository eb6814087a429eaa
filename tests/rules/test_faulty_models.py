"""Mistakes in the model itself, which no TensorRT is to blame for."""

import pytest
from support.small_graphs import parse

from trtfit import rules, targets

CORNERS = "l = Sub(p, a) h = Add(b, p) c = Concat<axis=2>(l, h)"
CENTRES = "t = Add(a, b) m = Div(t, two) w = Sub(b, a) c = Concat<axis=2>(m, w)"
UNSHOWN = "l = Sub(p, a) h = Add(a, b) c = Concat<axis=2>(l, h)"


def problems(model, rule):
    return [each.problem for each in rules.check(model, targets.find("trt-8.5")) if each.rule == rule and each.blocks]


@pytest.mark.parametrize(
    ("boxes", "coding", "wrong"),
    [(CORNERS, 1, True), (CORNERS, 0, False), (CENTRES, 0, True), (CENTRES, 1, False), (UNSHOWN, 1, False)],
)
def test_box_coding(boxes, coding, wrong):
    model = parse(
        13,
        f"""(float[1,5,2] p, float[1,5,2] a, float[1,5,2] b, float[1,5,3] s) => (int32[1,1] n)
        <float two = {{2}}, int64[2] parts = {{4,3}}>
        {{ {boxes} scaled = Mul(two, c) table = Concat<axis=2>(scaled, s) first, rest = Split<axis=2>(table, parts)
           n, x, y, z = EfficientNMS_TRT<box_coding={coding}>(first, rest) }}""",
    )
    assert len(problems(model, "box-coding")) == wrong


@pytest.mark.parametrize(
    ("node", "first", "bad", "good", "words"),
    [
        ("PRelu(a, b)", "1,8,5,5", "8", "8,1,1", "[8] does not broadcast to [1,8,5,5]; it should be [8,1,1]"),
        ("Mul(a, b)", "N,3,4", "2,3", "2,1,4", "[?,3,4] and [2,3]"),
        ("Concat<axis=-1>(a, b)", "2,3", "3,3", "N,5", "[2,3] and [3,3]"),
        ("Conv(a, b)", "1,3,5,5", "2,4,1,1", "2,3,1,1", "another number of channels"),
        ("MatMul(a, b)", "2,3", "2", "7,3,2", "inner sizes"),
    ],
)
def test_tensors_that_do_not_fit(node, first, bad, good, words):
    faulty, sound = (
        parse(13, f"(float[{first}] a, float[{second}] b) => (float[] y) {{ y = {node} }}") for second in (bad, good)
    )
    assert [words in problem for problem in problems(faulty, "shape-mismatch")] == [True]
    assert not problems(sound, "shape-mismatch")


@pytest.mark.parametrize(("shape", "wrong"), [("1,6", True), ("5,-1", True), ("0,6", False), ("-1,8", False)])
def test_a_reshape_with_another_batch_written_in(shape, wrong):
    model = parse(13, f"(float[4,2,3] x) => (float[] y) <int64[2] s = {{{shape}}}> {{ y = Reshape(x, s) }}")
    assert len(problems(model, "shape-mismatch")) == wrong
