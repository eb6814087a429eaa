import numpy as np
import onnx
import onnx_ir as ir
import pytest

from trtfit import Refused
from trtfit.core.bundle.manifest import Batch
from trtfit.graph.evaluate import Session
from trtfit.graph.fold import fold
from trtfit.lower.batch import rebatch

BATCHES = [Batch(3, 3, 3), Batch(1, 2, 4)]


def graph(body, opset=13):
    """From x [1, 3, 4, 4] to y. `#[1, 2]` stands for an INT64 constant."""
    lines, count = [], 0
    for line in body.split(";"):
        while "#[" in line:
            start = line.index("#[")
            end = line.index("]", start)
            numbers = line[start + 2 : end]
            lines.append(f"c{count} = Constant <value = int64[{numbers.count(',') + 1}] {{{numbers}}}> ()")
            line, count = f"{line[:start]}c{count}{line[end + 1 :]}", count + 1
        lines.append(line)
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g (float[1,3,4,4] x) => (float y) {{ {" ".join(lines)} }}'
    return fold(ir.from_proto(onnx.parser.parse_model(text)))


ROWS = "rows = Reshape(x, #[6, 8]);"
GRAPHS = {
    "reshape with a written batch": "y = Reshape(x, #[1, 3, 16])",
    "batch merged with heads": ROWS + "s = Softmax(rows); y = Reshape(s, #[1, 48])",
    "sequence first": "a = Reshape(x, #[1, 3, 16]); b = Transpose <perm = [2, 0, 1]> (a); c = Softmax <axis = 0> (b);"
    "y = Transpose <perm = [1, 0, 2]> (c)",
    "batch axis indexed away": "i = Constant <value = int64 {0}> (); a = Gather(x, i); b = Gather(a, i);"
    "y = Unsqueeze(b, #[0])",
    "class token": "t = Constant <value = float[1,1,16] {1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7}> ();"
    "a = Reshape(x, #[1, 3, 16]); y = Concat <axis = 1> (t, a)",
    "constant for each head": ROWS + "m = Constant <value = float[6,1] {1,2,3,4,5,6}> (); y = Mul(rows, m)",
    "lower rank operand": "a = ReduceMax <axes = [0, 1, 2], keepdims = 0> (x); y = Add(x, a)",
    "whole picture reduced": "a = ReduceSum <keepdims = 0> (x); y = Div(x, a)",
    "attention without a batch axis": ROWS + "t = Transpose(rows); y = MatMul(rows, t)",
    "constant queries": ROWS + "q = Constant <value = float[1,6] {1,2,3,4,5,6}> (); y = MatMul(q, rows)",
    "split and joined along the first axis": ROWS + "a, b = Split(rows); y = Concat <axis = 0> (b, a)",
    "slice with default axes": ROWS + "y = Slice(rows, #[1, 2], #[3, 5])",
    "resize by sizes": 'y = Resize <mode = "linear"> (x, , , #[1, 3, 8, 8])',
    "resize by uneven sizes": 'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners">'
    "(x, , , #[1, 3, 7, 5])",
    "expand and tile": "a = ReduceMean <axes = [3]> (x); b = Expand(a, #[2, 3, 4, 5]); y = Tile(b, #[2, 1, 1, 2])",
    "top rows by flat index": ROWS + "s = ReduceMax <axes = [1], keepdims = 0> (rows); v, i = TopK(s, #[2]);"
    "y = Gather(rows, i)",
    "top rows behind a batch axis": "a = Reshape(x, #[1, 12, 4]); s = ReduceMax <axes = [0, 2], keepdims = 0> (a);"
    "v, i = TopK(s, #[2]); y = Gather <axis = 1> (a, i)",
    "top rows by GatherND": ROWS + "s = ReduceMax <axes = [1]> (rows); v, i = TopK <axis = 0> (s, #[2]);"
    "j = Concat <axis = 1> (i, i); y = GatherND(rows, j)",
    "anchors of the top rows": "a = Reshape(x, #[1, 12, 4]); i = ArgMax <axis = 2, keepdims = 0> (a);"
    "t = Constant <value = float[1,4] {1,2,3,4}> (); y = GatherElements <axis = 1> (t, i)",
    "assignment in place": "i = Constant <value = int64[1,2] {0, 1}> (); a = ReduceMax <axes = [1], keepdims = 0> (x);"
    "y = ScatterND(x, i, a)",
    "einsum": ROWS + 'y = Einsum <equation = "ij,kj"> (rows, rows)',
}


def assert_each_picture_gets_its_own_answer(trunk, batch):
    batched = rebatch(trunk, batch)
    onnx.checker.check_model(ir.to_proto(batched), full_check=True)
    alone, together = Session(trunk), Session(batched)
    (picture,) = trunk.graph.inputs
    for size in {batch.min, batch.max}:
        pictures = np.random.default_rng(0).random((size, *picture.shape[1:]), np.float32)
        expected = [alone({picture.name: one[None]}) for one in pictures]
        for actual, parts in zip(together({picture.name: pictures}), zip(*expected, strict=True), strict=True):
            np.testing.assert_allclose(actual, np.concatenate(parts), rtol=1e-4, atol=1e-5)
    return batched


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("body", GRAPHS.values(), ids=GRAPHS)
def test_each_picture_gets_the_answer_it_gets_alone(body, batch):
    assert_each_picture_gets_its_own_answer(graph(body), batch)


def test_a_plain_network_gains_no_nodes_and_the_original_is_untouched():
    trunk = graph("a = Relu(x); b = Add(a, x); c = Reshape(b, #[1, 3, 16]); y = Transpose <perm = [0, 2, 1]> (c)", 17)
    batched = assert_each_picture_gets_its_own_answer(trunk, Batch(1, 8, 8))
    assert [node.op_type for node in batched.graph] == ["Relu", "Add", "Reshape", "Transpose"]
    assert [str(value.shape) for value in (*batched.graph.inputs, *batched.graph.outputs)] == [
        "[batch,3,4,4]",
        "[batch,16,3]",
    ]
    assert trunk.graph.outputs[0].shape == [1, 16, 3]


@pytest.mark.parametrize("body", ["y = Det(x)", "y = Pad(x, #[1, 0, 0, 0, 0, 0, 0, 0])"])
def test_what_cannot_be_batched_is_named(body):
    with pytest.raises(Refused, match=f"the {body[4:7]} node .* without --batch"):
        rebatch(graph(body), Batch(2, 2, 2))
