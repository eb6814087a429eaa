"""Lifts ONNX detectors that end in boxes and scores: the YOLO family, plain SSDs and DETRs."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import FP32_PREFIX, Claim
from ...core.errors import BadInput
from ...detector import MAX_SIDE, Detector
from ...graph.edit import cut, static_shape
from ...graph.evaluate import CannotRun, Session
from .. import labels
from ..hints import Hints
from ..lifted import Lifted, Unknown
from . import anchor_maps, evidence, pixels
from .choice import FAMILIES, NoReading, Reading, choose, describe
from .original import OnnxOriginal
from .picture import PictureInput, at_metadata_size, find_picture, metadata_size

RAW = "none"
NAMES = (*(family.name for family in FAMILIES), RAW)

_USUAL_SIZE = (640, 640)
_ALIASES = {"yolov6": "yolov5", "yolov7": "yolov5", "yolov9": "yolov8", "yolo11": "yolov8", "yolo26": "yolov10"}


def lift(model: ir.Model, hints: Hints) -> Lifted | Unknown:
    name = _head_name(hints.head)
    outcome = f"--head {RAW} was given" if name == RAW else _lift(model, hints, name)
    if isinstance(outcome, Lifted):
        return outcome
    reason, heads = (outcome, ()) if isinstance(outcome, str) else outcome
    if name not in (None, RAW):
        raise BadInput(f"the model cannot be read as --head {name}: {reason}.")
    return Unknown(model if hints.size else at_metadata_size(model), reason, heads)


def _head_name(given: str | None) -> str | None:
    if given is None:
        return None
    name = _ALIASES.get(given.strip().lower(), given.strip().lower())
    if name not in NAMES:
        raise BadInput(f"unknown head {given!r}. Choose one of: {', '.join(NAMES)}.")
    return name


def _lift(model: ir.Model, hints: Hints, name: str | None) -> Lifted | NoReading | str:
    if any(node.op_type == "NonMaxSuppression" or "NMS" in node.op_type for node in model.graph.all_nodes()):
        return (
            "it holds an NMS of its own. If it is a YOLO, export it without, and trtfit adds one that suits the target"
        )
    picture = find_picture(model)
    if picture is None:
        return "it does not take one colour picture"
    size = _size(picture, hints.size or metadata_size(model))
    if max(size) > MAX_SIDE:
        return f"its pictures have a side of over {MAX_SIDE} pixels"
    fixed = picture.fixed(*size)
    if not _is_static(fixed):
        usual = _size(picture, _USUAL_SIZE)
        if usual != size and _is_static(picture.fixed(*usual)):
            raise BadInput(
                f"the model's layers do not fit together at {size[0]}x{size[1]}. Give multiples of 32 in --size."
            )
        if picture.batch > 1:
            return f"it is written for batches of {picture.batch}. Export it with a batch of 1, or a dynamic one"
        return "some of its shapes cannot be worked out beforehand"
    try:
        chosen = choose(fixed, evidence.gather(fixed, size), name)
    except CannotRun:
        return "ONNX Runtime cannot run its last layers"
    if isinstance(chosen, NoReading):
        return chosen
    reading, rivals = chosen
    if picture.size_input is not None and not _only_scales_boxes(picture, reading):
        return f"its input {picture.size_input.name!r} does something else than scale the boxes to the picture's size"
    if hints.size not in (None, size):
        raise BadInput(
            f"the model was exported for {size[0]}x{size[1]} and takes no other size. Leave --size out, or export it "
            "again at that size or with dynamic axes."
        )
    return replace(_lifted(model, picture, reading, hints), other_heads=rivals)


def _size(picture: PictureInput, wanted: tuple[int, int] | None) -> tuple[int, int]:
    if picture.width and picture.height:
        return picture.width, picture.height
    if wanted is None:
        raise BadInput(
            "the model takes pictures of any size, and an engine needs one. Give it, such as --size 640x640."
        )
    return picture.width or wanted[0], picture.height or wanted[1]


def _lifted(model: ir.Model, picture: PictureInput, reading: Reading, hints: Hints) -> Lifted:
    family, head, found = reading
    for node in found.tail.nodes:  # FP16 counts whole pixels only up to 2048, and INT8 would flatten the scores
        node.name = FP32_PREFIX + (node.name or node.outputs[0].name or "")
    shorter = anchor_maps.rewritten(found, head)
    decoding, order = (shorter, shorter.order) if shorter else (head, slice(None))
    trunk = cut(found.model, list(found.model.graph.inputs), decoding.tensors)
    stated, ranking = pixels.as_stated(family.conventions, picture, trunk, hints), found.ranking
    if ranking is not None:
        stated = replace(stated, max_detections=ranking.listed.boxes.rows, best_class_only=ranking.best_class_only)
    if found.best_class is not None:
        stated = replace(stated, best_class_only=True)
    if picture.size_input is not None:  # the exports of RT-DETR's and D-FINE's own authors, who resize with Pillow
        stated = replace(stated, antialias=True)
    conventions = stated.overruled(hints)
    spec, classes = conventions.input(*found.size), labels.of_model(head.class_ids, model.metadata_props)
    own_list = ranking if conventions.best_class_only == stated.best_class_only else None
    detector = Detector(family.title, spec, trunk, decoding, conventions.selection(), classes)
    original = OnnxOriginal(picture, spec, head, own_list, found.best_class, order)
    grounds = "going by what its last layers compute" if reading.shown else "as --head says"
    meaning = f"the outputs are a {family.title}'s, {grounds}: {describe(reading)} (--head)"
    return Lifted(detector, original, tuple(_claims(picture, reading)), model, conventions=conventions, head=meaning)


def _only_scales_boxes(picture: PictureInput, reading: Reading) -> bool:
    """A size of 1 by 1 should give boxes in fractions, whichever side comes first. Then 2 by 2 doubles them."""
    assert picture.size_input is not None
    width, height = reading.found.size
    feeds = picture.feeds(np.random.default_rng(0).random((3, height, width), np.float32))
    name, session = picture.size_input.name or "", Session(picture.model)
    pairs = zip(session(feeds), session({**feeds, name: 2 * feeds[name]}), strict=True)
    changed = [(once, twice) for once, twice in pairs if not np.array_equal(once, twice)]
    doubled = all((np.isclose(twice, 2 * once) | (twice == once)).all() for once, twice in changed)
    return bool(changed) and doubled and reading.head.extent == (1, 1)


def _claims(picture: PictureInput, reading: Reading) -> list[Claim]:
    claims = []
    if reading.left_out:
        claims.append(Claim("approximate", f"the model also gives {reading.left_out}, which the bundle leaves out"))
    if picture.was_half:
        claims.append(Claim("assumed", "the model is stored in FP16; it is converted and compared in FP32"))
    masks = [value for value in picture.others if value is not picture.size_input]
    return claims + [Claim("assumed", f"the input {value.name!r} is a mask, and is all ones") for value in masks]


def _is_static(model: ir.Model) -> bool:
    used = (value for node in model.graph for value in node.outputs if value.uses() or value.is_graph_output())
    return all(static_shape(value) is not None for value in used)
