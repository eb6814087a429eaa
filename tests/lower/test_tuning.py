"""Each rewrite of a trunk keeps its answers, and leaves alone what only looks alike."""

import collections

import numpy as np
import onnx_ir as ir
import pytest
from support.small_graphs import assert_fit_for, assert_same, run

from trtfit.graph.builder import Builder, integers
from trtfit.graph.edit import copy
from trtfit.graph.fold import fold
from trtfit.lower.tuning import tuned
from trtfit.targets import find

RANDOM = np.random.default_rng(0)


def tune(layers, channels=8):
    """The nodes by their type, after the answers have been compared."""
    picture = ir.val("x", ir.DataType.FLOAT, [1, channels, 12, 16])
    graph = ir.Graph([picture], [], nodes=[], opset_imports={"": 11}, name="trunk")
    build = Builder(graph, "")
    graph.outputs.append(build.op("Neg", layers(build, picture)))
    model = fold(ir.Model(graph, ir_version=6))
    result, feeds = tuned(copy(model)), {"x": RANDOM.normal(-1, 1, picture.shape)}
    assert_same(run(model, feeds), run(result, feeds))
    assert_fit_for(result, find("trt-7.1"))
    nodes = collections.defaultdict(list)
    for node in result.graph:
        nodes[node.op_type].append(node)
    return nodes


def conv(build, x, count=8, given=8, side=1, stride=1):
    weights, bias = (RANDOM.standard_normal(shape, np.float32) / 3 for shape in ((count, given, side, side), count))
    return build.op("Conv", x, weights, bias, kernel_shape=[side] * 2, pads=[side // 2] * 4, strides=[stride] * 2)


def silu(build, x):
    return build.op("Mul", x, build.op("Sigmoid", x))


def mish(build, x):
    return build.op("Mul", build.op("Tanh", build.op("Softplus", x)), x)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    "starts, step, rewritten",
    [
        ([(0, 0), (1, 0), (0, 1), (1, 1)], 2, True),
        ([(1, 1), (0, 1), (1, 1), (0, 0)], 2, True),
        ([(0, 0), (6, 0), (0, 8), (6, 8)], 1, False),
    ],
)
def test_focus(starts, step, rewritten, stride):
    def layers(build, x):
        parts = [
            build.op(
                "Slice",
                x,
                integers(*at),
                integers(at[0] + 6 * step, at[1] + 8 * step),
                integers(2, 3),
                integers(step, step),
            )
            for at in starts
        ]
        return conv(build, build.concat(parts, 1), given=12, side=3, stride=stride)

    assert ("Slice" not in tune(layers, 3)) == rewritten


@pytest.mark.parametrize("sides, sizes", [((5, 9, 13), [5, 5, 5]), ((13, 3, 5), [3, 3, 9]), ((5,), [5])])
def test_pools(sides, sizes):
    def layers(build, x):
        return build.concat(
            [x, *(build.op("MaxPool", x, kernel_shape=[side] * 2, pads=[side // 2] * 4) for side in sides)], 1
        )

    assert sorted(node.attributes.get_ints("kernel_shape")[0] for node in tune(layers)["MaxPool"]) == sizes


@pytest.mark.parametrize("order, inputs", [((0, 1), 2), ((1, 0), 3), ((0, 0), 3), ((1,), 2)])
@pytest.mark.parametrize("by_split", [True, False])
def test_pieces(order, inputs, by_split):
    def layers(build, x):
        x = build.op("Relu", x)
        halves = (
            build.node("Split", [x], {"axis": 1, "split": [3, 5]}, 2)
            if by_split
            else [build.slice(x, 1, *ends) for ends in ((0, 3), (3, 8))]
        )
        return build.concat([*(halves[at] for at in order), build.op("Exp", halves[1])], 1)

    assert len(tune(layers)["Concat"][0].inputs) == inputs


@pytest.mark.parametrize(
    "first, second, options, left",
    [
        (silu, silu, {"count": 16}, 1),
        (mish, mish, {}, 1),
        (silu, mish, {}, 2),
        (mish, lambda build, x: build.op("Mul", x, build.op("Sigmoid", build.op("Softplus", x))), {}, 2),
        (
            mish,
            lambda build, x: build.op("Mul", build.op("Mul", build.op("Tanh", build.op("Softplus", x)), 2.0), x),
            {},
            2,
        ),
        (silu, silu, {"side": 3}, 2),
        (silu, silu, {"count": 4}, 2),
    ],
)
def test_siblings(first, second, options, left):
    def layers(build, x):
        return build.concat([second(build, conv(build, x, **options)), first(build, conv(build, x))], 1)

    assert len(tune(layers)["Conv"]) == left


def test_siblings_that_read_a_sibling_or_whose_bare_result_is_read():
    def layers(build, x):
        first, second, bare = silu(build, conv(build, x)), silu(build, conv(build, x)), conv(build, x)
        return build.concat([second, bare, silu(build, bare), *(silu(build, conv(build, first)) for _ in "ab")], 1)

    assert len(tune(layers)["Conv"]) == 3
