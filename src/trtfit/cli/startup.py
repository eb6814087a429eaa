"""Shortens the start of a command that is over in a second."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class _SympyOnDemand(ModuleType):
    """onnx_ir imports SymPy, half of all import time, for arithmetic on symbolic sizes that trtfit never does."""

    importing = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if self.importing:  # it only notes some functions in a table
            return lambda *args, **keywords: getattr(self, name)(*args, **keywords)
        return getattr(importlib.import_module("sympy"), name)


def _import_onnx_ir() -> None:
    if "sympy" in sys.modules:
        return
    sys.modules["sympy"] = stand_in = _SympyOnDemand("sympy")
    try:
        importlib.import_module("onnx_ir")
    except (TypeError, ImportError, AttributeError):
        pass  # a version that needs SymPy at once; the next import does it the slow way
    finally:
        stand_in.importing = False
        del sys.modules["sympy"]


@contextmanager
def hurried() -> Iterator[None]:
    """Also holds back the garbage collector, which would search the imports and the graph over and over."""
    gc.disable()
    try:
        _import_onnx_ir()
        yield
    finally:
        gc.freeze()  # or it searches them once more at exit
        gc.enable()
