"""What each TensorRT refuses or misreads in an ONNX graph, and how to repair it."""

from .checking import Finding, check, confirm_batch
from .repairing import repair
from .rule import Kind

__all__ = ["Finding", "Kind", "check", "confirm_batch", "repair"]
