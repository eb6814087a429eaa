"""A build as TensorRT's samples write it, to compare trtfit's with: python plain_build.py MODEL.onnx"""

import importlib
import importlib.util
import sys


def main(path):
    trt = importlib.import_module("tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    explicit = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit is None else 1 << int(explicit))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(path)
    config = builder.create_builder_config()
    if explicit is not None:
        config.set_tactic_sources(0)  # the GPU tests' TensorRT comes without cuDNN and cuBLAS
    assert builder.build_serialized_network(network, config) is not None


if __name__ == "__main__":
    main(sys.argv[1])
