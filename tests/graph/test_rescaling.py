import numpy as np
import pytest
from support.small_graphs import assert_same, parse, random_feeds, run

from trtfit.graph.fold import fold
from trtfit.graph.rescaling import CannotRescale, rescaled

POOLED = "m = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x) "
BODIES = {
    "attention": """s = Constant<value = int64[3] {{1, 3, {cells}}}>() q = Reshape(m, s)
        t = Transpose<perm = [0, 2, 1]>(q) w = MatMul(t, q) a = Softmax<axis = -1>(w) v = MatMul(q, a)
        b = Constant<value = int64[4] {{1, 3, {rows}, {columns}}}>() r = Reshape(v, b) y = Add(r, m)""",
    "sizes": "s = Constant<value = int64[4] {{1, 3, {height}, {width}}}>() r = Resize(m, , , s) y = Add(r, x)",
    "grid": "g = Constant<value = float[1, {columns}] {{{across}}}>() y = Add(m, g)",
    "list": """s = Constant<value = int64[3] {{1, 3, {cells}}}>() q = Reshape(m, s)
        g = Constant<value = float[{cells}] {{{places}}}>() y = Add(q, g)""",
}


def network(body, width, height):
    rows, columns = height // 8, width // 8
    across = np.arange(columns) + 0.5
    places = (across + 100 * np.arange(rows)[:, None]).ravel()
    numbers = {name: ", ".join(map(str, data)) for name, data in (("across", across), ("places", places))}
    body = body.format(width=width, height=height, rows=rows, columns=columns, cells=rows * columns, **numbers)
    return fold(parse(13, f"(float[1,3,{height},{width}] x) => (float y) {{ {POOLED}{body} }}"))


@pytest.mark.parametrize("size", [(64, 24), (16, 96), (64, 64)])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_it_computes_what_a_network_written_for_that_size_does(body, size):
    expected = network(body, *size)
    feeds = random_feeds(expected)
    assert_same(run(expected, feeds), run(rescaled(network(body, 64, 64), size), feeds), 1e-6)


@pytest.mark.parametrize(
    "body, reason",
    [
        ("g = Constant<value = float[8] {{1, 2, 3, 4, 5, 6, 7, 9}}>() y = Add(m, g)", "follows no grid"),
        ("y = AveragePool<kernel_shape = [8, 8]>(m)", "that one size"),
        ("y = AveragePool<kernel_shape = [5, 5], strides = [5, 5]>(m)", "that one size"),
        ("i = Constant<value = int64[1] {{7}}>() y = Gather<axis = 3>(m, i)", "by their numbers"),
        ("s = Constant<value = int64[5] {{1, 3, 2, 4, 8}}>() y = Reshape(m, s)", "any axis"),
        (
            "a = Constant<value = int64[1] {{0}}>() b = Constant<value = int64[1] {{8}}>() "
            "c = Constant<value = int64[1] {{3}}>() y = Slice(m, a, b, c)",
            "that one size",
        ),
    ],
)
def test_what_only_fits_its_own_size_is_refused(body, reason):
    with pytest.raises(CannotRescale, match=reason):
        rescaled(network(body, 64, 64), (128, 32))
