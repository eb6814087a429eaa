"""Lifts ONNX detectors that end in boxes and scores: the YOLO family, plain SSDs and DETRs."""

from dataclasses import replace

import onnx_ir as ir

from ...board.errors import BadInput
from ...board.manifest import FP32_PREFIX, Claim
from ...detector import MAX_SIDE, Detector
from ...graph.edit import cut, static_shape
from ...graph.evaluate import CannotRun
from .. import labels
from ..lifted import Hints, Lifted, Unknown
from . import anchor_maps, evidence, pixels
from .choice import FAMILIES, Reading, choose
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
    if name not in (None, RAW):
        raise BadInput(f"the model cannot be read as --head {name}: {outcome}.")
    return Unknown(model if hints.size else at_metadata_size(model), outcome)


def _head_name(given: str | None) -> str | None:
    if given is None:
        return None
    name = _ALIASES.get(given.strip().lower(), given.strip().lower())
    if name not in NAMES:
        raise BadInput(f"unknown head {given!r}. Choose one of: {', '.join(NAMES)}.")
    return name


def _lift(model: ir.Model, hints: Hints, name: str | None) -> Lifted | str:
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
        reading = choose(fixed, evidence.gather(fixed, size), name)
    except CannotRun:
        return "ONNX Runtime cannot run its last layers"
    if isinstance(reading, str):
        return reading
    if hints.size not in (None, size):
        raise BadInput(
            f"the model was exported for {size[0]}x{size[1]} and takes no other size. Leave --size out, or export it "
            "again at that size or with dynamic axes."
        )
    return _lifted(model, picture, reading, hints)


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
    conventions, ranking = pixels.as_stated(family.conventions, picture, trunk), found.ranking
    if ranking is not None:
        conventions = replace(conventions, max_detections=ranking.boxes.rows, best_class_only=ranking.best_class_only)
    spec, selection = conventions.input(*found.size, hints), conventions.selection(hints)
    classes = labels.of_model(head.class_ids, model.metadata_props)
    own_list = ranking if selection.best_class_only == conventions.best_class_only else None
    claims = (*_claims(picture, reading), *conventions.claims(hints))
    detector = Detector(family.title, spec, trunk, decoding, selection, classes)
    return Lifted(detector, OnnxOriginal(picture, spec, head, own_list, order), claims, model)


def _claims(picture: PictureInput, reading: Reading) -> list[Claim]:
    family, found = reading.family, reading.found
    grounds = "going by what its last layers compute (--head)"
    if not reading.shown:
        rivals = [other.name for other in FAMILIES if other.read(found) and other.shows(found)]
        grounds = "as --head says" + (f", although its last layers are those of {rivals[0]}" if rivals else "")
    claims = [Claim("assumed", f"the outputs are a {family.title}'s ({family.layout}), {grounds}")]
    if reading.left_out:
        claims.append(Claim("approximate", f"the model also gives {reading.left_out}, which the bundle leaves out"))
    if picture.was_half:
        claims.append(Claim("assumed", "the model is stored in FP16; it is converted and compared in FP32"))
    claims += [Claim("assumed", f"the input {value.name!r} is all ones") for value in picture.others]
    return claims


def _is_static(model: ir.Model) -> bool:
    used = (value for node in model.graph for value in node.outputs if value.uses() or value.is_graph_output())
    return all(static_shape(value) is not None for value in used)
