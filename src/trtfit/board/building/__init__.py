"""Builds engines: plans for the memory at hand, watches TensorRT in a child process, recovers, proves and caches."""

from .pipeline import BuiltEngine, build, ensure_engine

__all__ = ["BuiltEngine", "build", "ensure_engine"]
