"""Darknet's activations, in operators that every TensorRT has."""

from collections.abc import Callable

import onnx_ir as ir

from ...graph.builder import Builder

ACTIVATIONS: dict[str, Callable[[Builder, ir.Value], ir.Value]] = {
    "linear": lambda build, x: x,
    "leaky": lambda build, x: build.op("LeakyRelu", x, alpha=0.1),
    "relie": lambda build, x: build.op("LeakyRelu", x, alpha=0.01),
    "relu": lambda build, x: build.op("Relu", x),
    "relu6": lambda build, x: build.clip(x, 0, 6),
    "elu": lambda build, x: build.op("Elu", x),
    "tanh": lambda build, x: build.op("Tanh", x),
    "logistic": lambda build, x: build.op("Sigmoid", x),
    "swish": lambda build, x: build.op("Mul", x, build.op("Sigmoid", x)),
    "mish": lambda build, x: build.op("Mul", x, build.op("Tanh", build.op("Softplus", x))),
}
