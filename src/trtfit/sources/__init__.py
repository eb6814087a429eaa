"""A model file in, a Detector out."""

from pathlib import Path

import onnx_ir as ir

from ..graph import files
from . import object_detection_api
from .lifted import Hints, Lifted, Unknown


def read(path: Path, hints: Hints) -> Lifted | Unknown:
    return lift_onnx(files.load(path), hints)


def lift_onnx(model: ir.Model, hints: Hints) -> Lifted | Unknown:
    if object_detection_api.family(model):
        return object_detection_api.lift(model, hints)
    return Unknown(model, "its outputs fit no known head")
