"""Reads an Ultralytics checkpoint, such as `best.pt`, through the Ultralytics that the user has installed.

trtfit does not depend on that package, which is under the AGPL. It runs in a child process, and only with --trust.
"""

import json
import shlex
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from ...core.console import note
from ...core.errors import BadInput
from ...graph import files
from ..hints import Hints
from ..lifted import Lifted, Unknown
from .child import run_worker
from .original import Predict

_SETTLED = ("channels", "mean", "std", "fit", "fill", "antialias")


def untrusted(path: Path) -> BadInput:
    return BadInput(
        f"{path} is an Ultralytics checkpoint, which runs code as it loads. If you trust where it came from, give "
        "--trust to `trtfit convert`. Or export it yourself, and give the ONNX file:\n"
        f"  yolo export {shlex.quote(f'model={path}')} format=onnx"
    )


def read(path: Path, hints: Hints, lift: Callable[[ir.Model, Hints], Lifted | Unknown]) -> Lifted | Unknown:
    for name in (name for name in _SETTLED if getattr(hints, name) is not None):
        raise BadInput(f"Ultralytics itself says how a checkpoint's pictures are prepared. Leave --{name} out.")
    if hints.size and any(side % 32 for side in hints.size):
        raise BadInput("for a checkpoint, --size takes multiples of 32, such as 640x384.")
    note("Ultralytics: exporting the checkpoint")
    with tempfile.TemporaryDirectory(prefix="trtfit-") as scratch:
        folder = Path(scratch)
        shutil.copyfile(path, folder / "model.pt")  # the export lands beside it
        run_worker(path, folder, "export", size=hints.size)
        model, facts = files.load(folder / "model.onnx"), json.loads((folder / "facts.json").read_bytes())
    lifted = lift(model, hints)
    if isinstance(lifted, Unknown) or lifted.conventions is None:
        return lifted
    selection = lifted.detector.selection
    as_predicted = hints.best_class_only is None and hints.class_agnostic is None
    own = lift(model, replace(hints, best_class_only=None, class_agnostic=None)) if not as_predicted else lifted
    assert isinstance(own, Lifted)
    original = Predict(path, lifted.original, own.detector, f"Ultralytics {facts['version']}")
    alike = as_predicted and selection.iou_threshold in (None, facts["iou"])
    stated = {"head", "pixels", "fit", "resizing", *(("classes", "nms") if alike else ())}
    return replace(lifted, original=original, stated=frozenset(stated), other_heads=())
