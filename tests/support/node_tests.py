"""The ONNX project's own node tests, as models with their expected outputs."""

import copy
import functools
import hashlib
import warnings
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from support.jobs import pack, piece
from trtfit import rules
from trtfit.graph.fold import fold
from trtfit.graph.inlining import inlined

SMALL = 100_000  # bytes
RANDOM = {"Bernoulli", "RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"}


class NodeTest(NamedTuple):
    name: str
    proto: onnx.ModelProto
    inputs: dict
    outputs: list

    @property
    def model(self):
        return ir.from_proto(copy.deepcopy(self.proto))  # a repair names tensors in place, which would change the key

    @property
    def operators(self):
        return {node.op_type for node in self.proto.graph.node}

    def repaired(self, target):
        return rules.repair(fold(inlined(self.model)), target)[0]

    @property
    def key(self):
        return hashlib.sha256(self.proto.SerializeToString(deterministic=True)).hexdigest()[:16]

    def job(self, rank, limit=SMALL):
        """For the referee. Without expected outputs it is only parsed, and held to the shapes that it declares."""
        job, values = {"model": _pieces(self.proto)}, self.proto.graph.output
        arrays = [*self.inputs.values(), *self.outputs]
        expected = dict(zip((value.name for value in values), self.outputs, strict=False))
        if self.outputs:
            job["build"] = rank
            job["shapes"] = {name: list(data.shape) for name, data in expected.items() if isinstance(data, np.ndarray)}
        else:
            shapes = {each.name: each.type.tensor_type.shape.dim for each in values}
            job["shapes"] = {name: [dim.dim_value or -1 for dim in dims] for name, dims in shapes.items() if dims}
        if arrays and all(isinstance(a, np.ndarray) and a.dtype.kind in "biuf" and a.nbytes < limit for a in arrays):
            job["inputs"] = {name: pack(data) for name, data in self.inputs.items()}
            if not self.operators & RANDOM:
                job["outputs"] = {name: pack(data) for name, data in expected.items()}
        return job


def _pieces(proto):
    """The graph, and then each large weight by itself."""
    if proto.ByteSize() < SMALL:
        return [piece(proto.SerializeToString())]
    rest, weights = onnx.ModelProto(), []
    rest.CopyFrom(proto)
    del rest.graph.initializer[:]
    for tensor in proto.graph.initializer:
        if tensor.ByteSize() < 2000:
            rest.graph.initializer.append(tensor)
        else:
            weights.append(onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor])))
    return [piece(part.SerializeToString()) for part in (rest, *weights)]


@functools.cache
def node_tests():
    """Each as it is and, named `.../frozen`, with all inputs but the first made constant, as in a real model."""
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    tests = []
    for case in cases:
        inputs, outputs = ([_plain(data) for data in side] for side in case.data_sets[0])
        names = [value.name for value in case.model.graph.input]
        test = NodeTest(case.name, case.model, dict(zip(names, inputs, strict=False)), outputs)
        tests.append(test)
        if len(inputs) > 1 and "_expanded" not in case.name and all(isinstance(data, np.ndarray) for data in inputs):
            tests.append(_frozen(test))
    return tests


def _plain(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return np.asarray(data) if isinstance(data, np.generic | float | int) else data


def _frozen(test):
    proto = onnx.ModelProto()
    proto.CopyFrom(test.proto)
    proto.ir_version = max(proto.ir_version, 4)
    first, *others = test.inputs.items()
    del proto.graph.input[1:]
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(data, name) for name, data in others)
    return NodeTest(test.name + "/frozen", proto, dict([first]), test.outputs)
