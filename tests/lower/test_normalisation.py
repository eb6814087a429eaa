"""The normalisation gives the same numbers inside the first convolution as before it."""

import numpy as np
import onnx_ir as ir
import pytest

from trtfit.core.spec import InputSpec
from trtfit.core.steps import preprocess
from trtfit.graph.builder import Builder
from trtfit.graph.edit import tidy
from trtfit.graph.evaluate import Session
from trtfit.lower.normalisation import normalise

SPEC = InputSpec(6, 4, channels="bgr", scale=(0.004, 0.008, 0.002), offset=(0, 0, 0))


def trunk(groups=1, gain=1.0, readers=1):
    source = ir.val("x", ir.DataType.FLOAT, [1, 3, 4, 6])
    graph = ir.Graph([source], [], nodes=[], opset_imports={"": 13}, name="trunk")
    weights = np.random.default_rng(0).normal(0, gain, (3, 3 // groups, 3, 3)).astype(np.float32)
    build = Builder(graph, "")
    graph.outputs.extend(
        build.op("Conv", source, weights * (1 + n), group=groups, pads=[1] * 4) for n in range(readers)
    )
    return ir.Model(graph, ir_version=8)


@pytest.mark.parametrize(
    ("spec", "options", "folded"),
    [
        (SPEC, {}, True),
        (SPEC._replace(channels="rgb"), {}, True),
        (SPEC._replace(offset=(0, -1, 0)), {}, False),
        (SPEC, {"groups": 3}, False),
        (SPEC, {"readers": 2}, False),
        (SPEC, {"gain": 0.01}, False),  # too faint for FP16
    ],
)
def test_it_is_folded_only_where_nothing_is_lost(spec, options, folded):
    model, planes = trunk(**options), np.random.default_rng(1).uniform(0, 255, (3, 4, 6)).astype(np.float32)
    expected = Session(model)({"x": preprocess.normalise(spec, planes)[None]})
    picture = ir.val("picture", ir.DataType.FLOAT, [1, 3, 4, 6])
    normalise(Builder(model.graph, "input/"), picture, model.graph.inputs[0], spec)
    model.graph.inputs[0] = picture
    model.graph.sort()
    tidy(model)
    assert (len(model.graph) == 1) == folded
    np.testing.assert_allclose(Session(model)({"picture": planes[None]}), expected, rtol=1e-4, atol=1e-5)
