"""A model file in, a Detector out. Files are told apart by content, never by name.

Each reader is imported only for its own kind of file.
"""

from pathlib import Path

import onnx_ir as ir

from ..core.errors import BadInput
from ..graph import files
from . import recognise
from .hints import Hints
from .lifted import Lifted, Unknown


def kind(path: Path) -> str:
    """Which reader takes the file: "darknet", "tensorflow" or "onnx". Explains the files that none of them takes."""
    if not path.is_dir() and recognise.darknet_part(path):
        return "darknet"
    from . import tensorflow

    if tensorflow.recognises(path):
        return "tensorflow"
    recognise.refuse_foreign(path)
    return "onnx"


def read(path: Path, hints: Hints) -> Lifted | Unknown:
    source = kind(path)
    if source == "darknet":
        from . import darknet

        return darknet.read(path, hints)
    if hints.weights is not None:
        raise BadInput(f"--weights goes with a Darknet .cfg, and {path} is none. Leave it out.")
    if source == "tensorflow":
        from . import tensorflow

        return tensorflow.read(path, hints, lift_onnx)
    return lift_onnx(files.load(path), hints)


def lift_onnx(model: ir.Model, hints: Hints) -> Lifted | Unknown:
    from . import heads, object_detection_api

    if hints.head is None and object_detection_api.family(model):
        return object_detection_api.lift(model, hints)
    return heads.lift(model, hints)
