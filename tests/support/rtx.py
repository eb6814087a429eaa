"""The real TensorRT-RTX parser and builder, which work without a GPU."""

import pytest


def build_with_rtx(path):
    """The engine's bytes. Fails the test with TensorRT's own words, and skips where TensorRT-RTX is absent."""
    trt = pytest.importorskip("tensorrt_rtx", reason="needs the rtx extra")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(str(path)), [str(parser.get_error(index)) for index in range(parser.num_errors)]
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    dynamic = [tensor for tensor in map(network.get_input, range(network.num_inputs)) if -1 in tuple(tensor.shape)]
    if dynamic:
        profile = builder.create_optimization_profile()
        for tensor in dynamic:
            profile.set_shape(tensor.name, *([batch, *tensor.shape[1:]] for batch in (1, 2, 2)))
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    assert plan is not None, "TensorRT-RTX parsed the model but could not build it"
    return bytes(plan)
