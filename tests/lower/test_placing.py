"""Where INT8's quantisers lie, so that TensorRT can fuse each with the layer before it."""

import numpy as np
import onnx_ir as ir
import pytest
from support.small_graphs import run

from trtfit.graph.builder import Builder
from trtfit.graph.edit import constant
from trtfit.graph.fold import fold
from trtfit.lower.precision import int8, placing

PICTURES = np.random.default_rng(0).normal(size=(4, 8, 6, 6)).astype(np.float32)


@pytest.fixture
def network():
    """A block of YOLOv5: a shortcut, joined with a side branch. `left` and `right` are what the Concat reads."""
    random, picture = np.random.default_rng(1), ir.val("picture", ir.DataType.FLOAT, [1, 8, 6, 6])
    graph = ir.Graph([picture], [], nodes=[], opset_imports={"": 13}, name="block")
    build = Builder(graph, "")

    def named(name, value):
        value.name = name
        return value

    def layer(name, x, given=8, gain=1):
        x = build.op("Conv", x, random.standard_normal((8, given, 1, 1), np.float32) * gain / given**0.5)
        return named(name, build.op("Mul", x, build.op("Sigmoid", x)))

    stem = layer("stem", picture)
    left = named("left", build.op("Add", stem, layer("addend", stem)))
    joined = named("joined", build.concat([left, layer("right", stem, gain=3)], 1))
    graph.outputs.append(layer("last", build.op("Add", layer("neck", joined, 16), layer("side", left))))
    return fold(ir.Model(graph, ir_version=7))


def quantised(network, spared=()):
    """The model, and the scale of each quantiser by the tensor that it reads."""
    scales = {name: scale for name, scale in int8.calibrate(network, PICTURES).items() if name not in spared}
    model = int8.quantise(network, *placing.place(network, scales, spared, placing.addend_scales(network, PICTURES)))
    nodes = [node for node in model.graph if node.op_type == "QuantizeLinear" and constant(node.inputs[0]) is None]
    return model, {node.inputs[0].name: float(constant(node.inputs[1])) for node in nodes}


def test_joined_tensors_share_the_largest_scale_and_only_their_quantisers_read_them(network):
    own, (model, scales) = int8.calibrate(network, PICTURES), quantised(network)
    assert own["left"] < own["joined"]
    assert [scales[name] for name in ("left", "right", "joined")] == pytest.approx([own["joined"]] * 3)
    made = {value.name: value for node in model.graph for value in node.outputs}
    for name in ("left", "right", "addend"):
        assert [node.op_type for node in made[name].consumers()] == ["QuantizeLinear"]


def test_a_spared_tensor_is_not_rounded_through_its_parts(network):
    assert set(quantised(network, spared={"joined"})[1]) == {"stem", "left"}


def test_the_answers_stay_close(network):
    exact, rough = (run(model, {"picture": PICTURES[:1]})[0] for model in (network, quantised(network)[0]))
    assert 0 < np.abs(rough - exact).mean() < 0.05 * np.abs(exact).mean()


def backbone(layers, gated=True):
    """A chain of convolutions, each given by its channels and stride. Their results are named 0, 1, 2 and so on."""
    x, given = ir.val("picture", ir.DataType.FLOAT, [1, 3, 64, 64]), 3
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": 13}, name="backbone")
    build = Builder(graph, "")
    for number, (channels, stride) in enumerate(layers):
        if channels == "twice":
            x, given = build.concat([x, x], 1), 2 * given
        elif channels == "enlarged":
            x = build.op("Resize", x, None, np.array([1, 1, stride, stride], np.float32))
        else:
            x, given = build.op("Conv", x, np.ones((channels, given, 1, 1), np.float32), strides=[stride] * 2), channels
            x = build.op("Mul", x, build.op("Sigmoid", x)) if gated else build.op("Relu", x)
        x.name = str(number)
    graph.outputs.append(x)
    return fold(ir.Model(graph, ir_version=7))


BODY = [(64, 2)] + [(64, 1)] * 7
NARROW = [(16, 2), (32, 2), (16, 1), ("twice", 1), (32, 1)]


@pytest.mark.parametrize(
    "layers, gated, spared",
    [
        (NARROW + BODY, True, {"0", "1", "3"}),  # the join is as wide as 32, but is stored in narrow parts
        ([(32, 2), (64, 2), (32, 1)] + BODY, True, {"0"}),
        ([(32, 2), (64, 2)] + BODY + [(16, 1), ("enlarged", 2)] + BODY * 2, True, {"0"}),  # as a mask's branch
        (NARROW + BODY, False, set()),
        (NARROW + BODY[:2], True, set()),
    ],
    ids=["narrow", "wide", "narrow only later", "ReLU", "nothing but a stem"],
)
def test_a_stem_stays_in_floating_point_as_far_as_int8_would_slow_it_down(layers, gated, spared):
    assert placing.slow_stem(backbone(layers, gated)) == spared
