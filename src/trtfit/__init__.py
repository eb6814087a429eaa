"""Takes a trained object detector to a verified TensorRT engine.

The names in `__all__` are the public API. Every sub-module is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core import __version__
from .core.errors import BadInput, Refused, TrtfitError

if TYPE_CHECKING:
    from .board.api import build, load
    from .conversion import convert
    from .core.spec import Detection

__all__ = ["BadInput", "Detection", "Refused", "TrtfitError", "__version__", "build", "convert", "load"]

# Loaded on first use, so that `trtfit --help` waits for neither NumPy nor ONNX.
_HOMES = {"build": ".board.api", "load": ".board.api", "Detection": ".core.spec", "convert": ".conversion"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
