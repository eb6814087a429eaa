import pytest
from support.small_graphs import assert_same, parse, random_feeds, run

from trtfit.graph.fold import fold
from trtfit.lower.shortlist.dense import end_in_convolutions


@pytest.mark.parametrize(
    "last, rewritten",
    [
        ("MatMul(h, w)", True),
        ("Gemm(h, w, b)", True),
        ("Gemm<transB = 1>(h, w, b)", True),
        ("Gemm<alpha = 2.0>(h, w, b)", False),
        ("Gemm<transA = 1>(h, w, b)", False),
        ("Gemm(h, w, w)", False),
    ],
)
def test_only_a_plain_last_dense_layer_becomes_a_convolution(last, rewritten):
    head = "(float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,5}, float[2] b = {7,11}>"
    model = parse(11, head + "{ h = Gemm(x, w, b) y = " + last + " }")
    network, feeds = fold(model), random_feeds(model)
    end_in_convolutions(network)
    assert [node.op_type for node in network.graph][::2] == (["Gemm", "Conv"] if rewritten else ["Gemm"])
    assert_same(run(model, feeds), run(network, feeds), 1e-5)
