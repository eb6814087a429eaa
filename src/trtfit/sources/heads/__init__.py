"""Lifts ONNX detectors that end in boxes and scores, or in numbers that a head file makes those of."""

import os
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from ...core.bundle.manifest import Claim
from ...core.errors import BadInput
from ...detector import MAX_SIDE
from ...graph.edit import static_shape
from ...graph.evaluate import CannotRun
from ..head_file import HeadFile, read_head_file
from ..hints import Hints
from ..lifted import Lifted, Unknown
from . import described, own_nms, recognised
from .choice import NoReading
from .families import FAMILIES, HEAD_FILES, RECOGNISED_FILES
from .fitting import Fitter
from .picture import PictureInput, at_metadata_size, find_picture, metadata_size
from .refitting import refit

RAW = "none"
NAMES = (*(family.name for family in FAMILIES), *HEAD_FILES, RAW)

_USUAL_SIZE = (640, 640)
_ALIASES = {"yolov6": "yolov5", "yolov7": "yolov5", "yolov9": "yolov8", "yolo11": "yolov8", "yolo26": "yolov10"}


def lift(model: ir.Model, hints: Hints) -> Lifted | Unknown:
    asked = None if hints.head is None else find_head(hints.head)
    outcome = f"--head {RAW} was given" if asked == RAW else _lift(model, hints, asked)
    if isinstance(outcome, Lifted):
        return outcome
    reason, heads = (outcome, ()) if isinstance(outcome, str) else outcome
    if asked not in (None, RAW):
        raise BadInput(
            f"the model cannot be read as --head {asked if isinstance(asked, str) else hints.head}: {reason}."
        )
    return Unknown(model if hints.size else at_metadata_size(model), reason, heads)


def find_head(given: str) -> str | HeadFile:
    """What `--head` means: a family's name, "none", or a description."""
    if path := head_path(given):
        return read_head_file(path)
    name = canonical_name(given)
    if name not in NAMES:
        raise BadInput(f"unknown head {given!r}. Choose one of: {', '.join(NAMES)}; or give the path of a head file.")
    return read_head_file(HEAD_FILES[name]) if name in HEAD_FILES else name


def canonical_name(given: str) -> str:
    family, dash, task = given.strip().lower().partition("-")
    return _ALIASES.get(family, family) + dash + task


def head_path(given: str) -> Path | None:
    """The user's own file, unless a built-in head is meant."""
    if canonical_name(given) in NAMES:
        return None
    return Path(given) if "." in given or os.sep in given or os.path.isfile(given) else None


def _lift(model: ir.Model, hints: Hints, asked: str | HeadFile | None) -> Lifted | NoReading | str:
    picture = find_picture(model)
    if picture is None:
        return "it does not take one colour picture"
    size = _size(picture, hints.size or metadata_size(model))
    if max(size) > MAX_SIDE:
        return f"its pictures have a side of over {MAX_SIDE} pixels"
    if own_nms.holds_nms(picture.model):
        lifted = own_nms.lift(picture, size, hints, lambda front, fixed: _read(model, front, fixed, asked, hints, True))
    else:
        fixed = picture.fixed(*size)
        if not _is_static(fixed):
            return _why_not_static(picture, size)
        lifted = _read(model, picture, fixed, asked, hints)
    if not isinstance(lifted, Lifted):
        return lifted
    if hints.size and hints.size != size:
        lifted = refit(lifted, picture, hints.size, lambda other: _lift(other, hints, asked))
    return replace(lifted, claims=(*lifted.claims, *_input_claims(picture)))


def _read(
    model: ir.Model,
    picture: PictureInput,
    fixed: ir.Model,
    asked: str | HeadFile | None,
    hints: Hints,
    before_nms: bool = False,
) -> Lifted | NoReading:
    if not _is_static(fixed):
        return NoReading("some of its shapes cannot be worked out beforehand")
    height, width = (static_shape(fixed.graph.inputs[0]) or ())[2:]
    size = width, height
    try:
        if isinstance(asked, HeadFile):
            built_in = head_path(hints.head or "") is None
            file = Fitter(fixed, size).fitted(asked) if built_in else None
            return described.lift(model, picture, fixed, size, file or asked, hints)
        lifted = recognised.lift(model, picture, fixed, size, asked, hints, before_nms)
        if isinstance(lifted, NoReading) and picture.size_input is None and (file := _only_fitting_file(fixed, size)):
            return described.lift(model, picture, fixed, size, file, hints)
        return lifted
    except CannotRun:
        return NoReading("ONNX Runtime cannot run its last layers")


def _only_fitting_file(fixed: ir.Model, size: tuple[int, int]) -> HeadFile | None:
    fitter = Fitter(fixed, size)
    fitted = filter(None, map(fitter.fitted, map(read_head_file, RECOGNISED_FILES.values())))
    files = list(filter(fitter.leaves_no_doubt, fitted))
    return files[0] if len(files) == 1 else None


def _why_not_static(picture: PictureInput, size: tuple[int, int]) -> str:
    usual = _size(picture, _USUAL_SIZE)
    if usual != size and _is_static(picture.fixed(*usual)):
        raise BadInput(
            f"the model's layers do not fit together at {size[0]}x{size[1]}. Give multiples of 32 in --size."
        )
    if picture.batch > 1:
        return f"it is written for batches of {picture.batch}. Export it with a batch of 1, or a dynamic one"
    return "some of its shapes cannot be worked out beforehand"


def _size(picture: PictureInput, wanted: tuple[int, int] | None) -> tuple[int, int]:
    if picture.width and picture.height:
        return picture.width, picture.height
    if wanted is None:
        raise BadInput(
            "the model takes pictures of any size, and an engine needs one. Give it, such as --size 640x640."
        )
    return picture.width or wanted[0], picture.height or wanted[1]


def _input_claims(picture: PictureInput) -> list[Claim]:
    claims = []
    if picture.was_half:
        claims.append(Claim("assumed", "the model is stored in FP16; it is converted and compared in FP32"))
    masks = [value for value in picture.others if value is not picture.size_input]
    return claims + [Claim("assumed", f"the input {value.name!r} is a mask, and is all ones") for value in masks]


def _is_static(model: ir.Model) -> bool:
    used = (value for node in model.graph for value in node.outputs if value.uses() or value.is_graph_output())
    return all(static_shape(value) is not None for value in used)
