"""The ONNX project's own node tests, as models with their expected outputs."""

import base64
import functools
import hashlib
import warnings
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from support.referee import pack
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
        return ir.from_proto(self.proto)

    @property
    def operators(self):
        return {node.op_type for node in self.proto.graph.node}

    def repaired(self, target):
        return rules.repair(fold(inlined(self.model)), target)[0]

    @property
    def key(self):
        return hashlib.sha256(self.proto.SerializeToString(deterministic=True)).hexdigest()[:16]

    def job(self, rank):
        """For the referee. Without expected outputs it is only parsed."""
        job = {"model": base64.b64encode(self.proto.SerializeToString()).decode()}
        arrays = [*self.inputs.values(), *self.outputs]
        if self.outputs:
            job["build"] = rank
        if arrays and all(isinstance(a, np.ndarray) and a.dtype.kind in "biuf" and a.nbytes < SMALL for a in arrays):
            job["inputs"] = {name: pack(data) for name, data in self.inputs.items()}
            if not self.operators & RANDOM:
                names = (value.name for value in self.proto.graph.output)
                job["outputs"] = dict(zip(names, map(pack, self.outputs), strict=True))
        return job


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
