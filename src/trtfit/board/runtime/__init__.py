"""Pictures in, detections out: on the GPU with TensorRT, or on the CPU with ONNX Runtime."""

import pkgutil

BACKENDS = ("tensorrt", "onnxruntime")
# Where resizing and NMS run around an engine, fastest first: with a CUDA graph, as kernels launched singly, in NumPy.
PATHS = GRAPH, LAUNCHES, CPU = "graph", "launches", "cpu"


def kernel_source() -> bytes:
    return b"\n".join(
        pkgutil.get_data(__name__, name) or b"" for name in ("resize.cu", "nms.cu", "extras.cu", "decode.cu")
    )
