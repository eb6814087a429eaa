"""With this folder on PYTHONPATH, TensorRT takes each layer's first tactic: a slower engine, built much sooner."""

import tensorrt as trt
from support.judging import first_tactic

_build, _selector = trt.Builder.build_serialized_network, first_tactic(trt)


def _build_hastily(builder, network, config):
    config.algorithm_selector = _selector
    return _build(builder, network, config)


trt.Builder.build_serialized_network = _build_hastily
