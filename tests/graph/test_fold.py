"""Folding keeps the results, and leaves what depends on the data."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from trtfit import BadInput
from trtfit.graph import files, saving
from trtfit.graph.edit import copy
from trtfit.graph.evaluate import Session
from trtfit.graph.fold import fold

X = np.arange(6, dtype=np.float32).reshape(3, 2)


def parse(text):
    return ir.from_proto(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]>' + text))


def operators_after_folding(text):
    model = parse(text)
    folded = fold(model, {"x": X.shape})
    onnx.checker.check_model(ir.to_proto(folded))
    np.testing.assert_array_equal(Session(folded)({"x": X})[0], Session(model)({"x": X})[0])
    assert [value.name for value in folded.graph.outputs] == ["y"]
    return [node.op_type for node in folded.graph]


def loop(trips, body, condition="going"):
    return f"""g (float[N, 2] x) => (float[K, L] y) <bool yes = {{1}}, int64 zero = {{0}}, int64 many = {{100000}}> {{
        size = Shape(x)
        rows = Gather(size, zero)
        y = Loop({trips}, yes) <body = b (int64 i, bool going) => (bool again, float[L] row) {{
            {body}
            again = Identity({condition})
        }}>
    }}"""


def test_shape_arithmetic_goes():
    text = "g (float[N, 2] x) => (float[M] y) { s = Shape(x)\n n = ReduceProd(s)\n y = Reshape(x, n) }"
    assert operators_after_folding(text) == ["Reshape"]


def test_an_if_on_a_shape_is_inlined():
    assert operators_after_folding("""g (float[N, 2] x) => (float[N, 2] y) <int64 six = {6}> {
        n = Size(x)
        same = Equal(n, six)
        y = If(same) <then_branch = t () => (float[N, 2] a) { a = Neg(x) },
                      else_branch = e () => (float[N, 2] b) { b = Abs(x) }>
    }""") == ["Neg", "Identity"]


def test_a_loop_of_fixed_length_is_unrolled():
    assert operators_after_folding(loop("rows", "row = Gather(x, i)")).count("Gather") == 3


def test_a_loop_over_constants_becomes_one():
    assert operators_after_folding(loop("rows", "n = Add(size, i)\n row = Cast<to = 1>(n)")) == ["Identity"]


def test_a_loop_that_the_data_ends_stays():
    body = (
        "row = Gather(x, i)\n first = Gather(row, zero)\n two = Constant<value_float = 2.0>()\n more = Less(first, two)"
    )
    assert operators_after_folding(loop("rows", body, "more")) == ["Loop"]


def test_huge_loops_and_constants_stay_computations():
    endless = fold(parse(loop("many", "row = Gather(x, zero)")), {"x": X.shape})
    assert [node.op_type for node in endless.graph] == ["Loop"]
    vast = parse("g () => (float[N] y) <int64[1] n = {1000000000}> { y = ConstantOfShape(n) }")
    assert [node.op_type for node in fold(vast).graph] == ["ConstantOfShape"]


@pytest.mark.parametrize("body", ["a = Neg(y)\n y = Add(a, x)", "y = Add(x, nothing)"])
def test_a_broken_graph_is_bad_input(body, tmp_path):
    onnx.save(ir.to_proto(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}")), tmp_path / "model.onnx")
    with pytest.raises(BadInput, match="[Ee]xport"):
        fold(files.load(tmp_path / "model.onnx"))


def test_saved_graphs_are_ordinary_onnx_and_can_share_weights(tmp_path):
    weights = np.random.default_rng(0).random((2, 5000), np.float32)
    model = parse("g (float[3, 2] x) => (float[3, 5000] y) <float[1] w = {0}> { y = MatMul(x, w) }")
    model.graph.initializers["w"].const_value = ir.tensor(weights)
    model.graph.initializers["w"].shape = ir.Shape(weights.shape)
    other = copy(model)
    saving.save(model, tmp_path / "model.onnx", [other])
    saving.save_beside(other, tmp_path / "other.onnx")
    assert (tmp_path / "other.onnx").stat().st_size < 1000
    for name in ("model.onnx", "other.onnx"):
        np.testing.assert_array_equal(
            onnx.numpy_helper.to_array(onnx.load(tmp_path / name).graph.initializer[0]), weights
        )


def test_an_output_that_is_an_input_outlives_the_array_that_was_fed():
    model = ir.from_onnx_text('<ir_version: 8, opset_import: ["": 13]> g (float[99] x) => (float[99] x) {}')
    fed = np.zeros(99, np.float32)
    (result,) = Session(model)({"x": fed})
    fed[:] = 1
    assert not result.any()
