"""Plumbing for ONNX graphs, with no knowledge of detectors or TensorRT."""
