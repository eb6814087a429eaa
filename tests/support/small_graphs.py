"""Small graphs for the rules' tests, and the proof that a repair keeps their results."""

import re

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from trtfit import rules, targets
from trtfit.core.facts.operators import OPERATOR_SINCE
from trtfit.graph import nodes
from trtfit.graph.builder import Builder
from trtfit.graph.evaluate import CannotRun, Session
from trtfit.graph.fold import fold


def parse(opset, text):
    """`text` is a graph in ONNX's syntax, from its signature on."""
    return ir.from_onnx_text(f'<ir_version: 9, opset_import: ["" : {opset}]> graph {text}')


class Given:
    """Marks an operand as an input of the model; a plain array becomes an initializer."""

    def __init__(self, data):
        self.data = data


def single(op, opset, operands, outputs=1, **attributes):
    """A model of one node, and its feeds."""
    values, feeds = [], {}
    for number, item in enumerate(operands):
        if item is None:
            values.append(None)
            continue
        tensor = ir.Tensor(np.asarray(item.data if isinstance(item, Given) else item))
        values.append(ir.val(f"x{number}", tensor.dtype, tensor.shape))
        if isinstance(item, Given):
            feeds[f"x{number}"] = tensor.numpy()
        else:
            values[-1].const_value = tensor
    while values[-1] is None:
        values.pop()
    attributes = {name: value for name, value in attributes.items() if value is not None}
    node = ir.node(op, values, attributes, outputs=[ir.Value(name=f"y{number}") for number in range(outputs)])
    graph = ir.Graph(
        [value for value in values if value and value.name in feeds],
        node.outputs,
        nodes=[node],
        initializers=[value for value in values if value and value.name not in feeds],
        opset_imports={"": opset},
        name="single",
    )
    return ir.Model(graph, ir_version=9), feeds


def random_feeds(model):
    random = np.random.default_rng(0)
    feeds = {}
    for value in model.graph.inputs:
        low, high = (0, 256) if value.dtype == ir.DataType.UINT8 else (0, 2) if value.dtype.name == "BOOL" else (-4, 4)
        data = random.uniform(low, high, value.shape.numpy())
        feeds[value.name] = np.asarray(data if value.dtype.is_floating_point() else np.floor(data), value.dtype.numpy())
    return feeds


def assert_fit_for(model, target):
    """Valid ONNX of an opset and of operators that the target knows, with nothing left for `check` to block."""
    assert 11 <= model.opset_imports[""] <= target.tensorrt.max_opset
    assert all(OPERATOR_SINCE[node.op_type] <= target.tensorrt.version for node in model.graph.all_nodes())
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    assert not [finding.problem for finding in rules.check(model, target) if finding.blocks]


def run(model, feeds):
    feeds = {value.name: feeds[value.name].astype(value.dtype.numpy()) for value in model.graph.inputs}
    try:
        return Session(model, threads=1)(feeds)
    except CannotRun as error:
        if not re.search("NOT_IMPLEMENTED|must be larger than 1", str(error)):  # gaps of Python 3.10's ONNX Runtime
            raise
        return ReferenceEvaluator(ir.to_proto(model)).run(None, feeds)


def assert_same(expected, actual, tolerance=1e-4):
    for old, new in zip(expected, actual, strict=True):
        assert new.shape == old.shape
        np.testing.assert_allclose(new.astype(float), old.astype(float), tolerance, tolerance)


def assert_repaired(model, feeds=None, target="trt-7.1", tolerance=1e-4):
    """Returns the repaired model and its repairs."""
    target, feeds = targets.find(target), random_feeds(model) if feeds is None else feeds
    repaired, repairs = rules.repair(fold(model), target)
    assert_fit_for(repaired, target)
    for side in ("inputs", "outputs"):
        assert [v.name for v in getattr(repaired.graph, side)] == [v.name for v in getattr(model.graph, side)]
    assert_same(run(model, feeds), run(repaired, feeds), tolerance)
    return repaired, repairs


def chain(*steps):
    """Convolutions with one of `steps` between each two, and pictures for them. A step takes a builder and a value."""
    random = np.random.default_rng(0)
    value = picture = ir.val("picture", ir.DataType.FLOAT, [1, 16, 16, 16])
    graph = ir.Graph([picture], [], nodes=[], opset_imports={"": 13}, name="chain")
    build = Builder(graph, "")
    for number, step in enumerate((*steps, lambda _, result: result)):
        value = build.op("Conv", value, random.standard_normal((16, 16, 1, 1), np.float32) / 2)
        value.name = f"conv{number}"
        value = step(build, value)
        value.name = f"step{number}"
    graph.outputs.append(value)
    model = ir.Model(graph, ir_version=7)
    for node in graph:
        nodes.infer(node, model.opset_imports)
    return model, random.standard_normal((3, 16, 16, 16), np.float32)


def clipped_chain():
    """Each way in which a Clip can come before a quantised convolution."""
    return chain(
        lambda build, x: build.clip(x, 0, 6),
        lambda build, x: build.clip(x, -1, 3),
        lambda build, x: build.op("MaxPool", build.clip(x, 0, 6), kernel_shape=[2, 2], strides=[2, 2]),
        lambda build, x: build.clip(x, 0, 6),
    )
