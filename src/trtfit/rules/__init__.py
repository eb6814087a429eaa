"""What each TensorRT refuses or misreads in an ONNX graph, and how to repair it."""

from .repairing import repair

__all__ = ["repair"]
