"""Pictures in, detections out: on the GPU with TensorRT, or on the CPU with ONNX Runtime."""

BACKENDS = ("tensorrt", "onnxruntime")
