"""The values that a manifest can hold. People edit it, and a kernel given an impossible size reads out of bounds."""

import math
import re
from pathlib import PurePosixPath
from typing import Any, Iterator, Optional, Sequence

from ..fusion import ACTIVATIONS, CENTRES, SIZES, ExtraCoding, Fusion
from ..spec import (
    CHANNELS,
    EXTRAS,
    FITS,
    INTERPOLATIONS,
    KEYPOINTS,
    MASKS,
    MAX_LEVELS,
    MAX_MASK_SIDE,
    PASTES,
    ROTATED,
    SAMPLINGS,
    Classes,
    Extras,
    InputSpec,
    Selection,
)
from .manifest import NMS_FORMS, PRECISIONS, Manifest, Variant

_MOST = 1 << 20  # pixels of a side, pictures of a batch, detections of a picture
_DTYPE = re.compile(r"(u?int|b?float|complex)[0-9]\w*|bool|object")
_BEFORE_NMS = ("boxes", "scores")
_AFTER_NMS = ("count", "detection_boxes", "detection_scores", "detection_classes")
_Faults = Iterator[str]


def first_fault(manifest: Manifest) -> Optional[str]:
    """Words that follow the file's name, or None if nothing is wrong."""
    return next(_faults(manifest), None)


def _faults(manifest: Manifest) -> _Faults:
    for name in manifest.hashes:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or not name.isprintable():
            yield "names a file outside the bundle, {}".format(name)
    if not manifest.variants:
        yield "lists no graph"
    yield from _among("precision", manifest.precision, PRECISIONS)
    yield from _among("nms", manifest.nms or "none", NMS_FORMS)
    if manifest.input:
        yield from _input(manifest.input)
    if manifest.selection:
        yield from _selection(manifest.selection)
    if (manifest.selection or manifest.classes) and not (manifest.input and manifest.selection and manifest.classes):
        yield "lacks one of input, selection and classes"
    if manifest.classes:
        yield from _classes(manifest.classes)
    if manifest.fusion:
        yield from _fusion(manifest.fusion, len(manifest.classes.ids) if manifest.classes else 0)
    if manifest.fusion and manifest.fusion.extras:
        yield from _fused_extras(manifest.fusion.extras, manifest.extras)
    for variant in manifest.variants:
        yield from _variant(variant, manifest)
        if manifest.selection and not variant.consumer:
            yield from _detector_graph(variant, manifest)
        yield from _extras(variant, manifest)


def _input(spec: InputSpec) -> _Faults:
    for name in ("width", "height"):
        yield from _within("input." + name, getattr(spec, name), 1, _MOST)
    choices = (("channels", CHANNELS), ("fit", FITS), ("interpolation", INTERPOLATIONS), ("sampling", SAMPLINGS))
    for name, known in choices:
        yield from _among("input." + name, getattr(spec, name), known)
    if not all(map(math.isfinite, spec.scale + spec.offset + spec.fill)):
        yield "has an input.scale, offset or fill that is no number"


def _selection(selection: Selection) -> _Faults:
    yield from _within("selection.score_threshold", selection.score_threshold, 0, 1)
    yield from _within("selection.iou_threshold", selection.iou_threshold or 0, 0, 1)
    for name in ("max_detections", "max_per_class"):
        yield from _within("selection." + name, getattr(selection, name), 1, _MOST)
    yield from _within("selection.max_candidates", selection.max_candidates, 0, _MOST)
    levels = list(selection.levels or [0])
    if levels != sorted(set(levels)) or levels[0] != 0 or levels[-1] >= 1 << 31 or len(levels) > MAX_LEVELS:
        yield "has selection.levels that do not rise from 0, or more than {} of them".format(MAX_LEVELS)


def _classes(classes: Classes) -> _Faults:
    if len(classes.ids) != len(classes.names):
        yield "has {} class ids and {} names".format(*map(len, classes))
    if len({number for number in classes.ids if 0 <= number < 1 << 31}) != len(classes.ids):
        yield "has a class id that is repeated, negative or too large"


def _fusion(fusion: Fusion, classes: int) -> _Faults:
    if (
        not classes
        or len(set(fusion.maps)) != len(fusion.shapes)
        or fusion.scores.first + classes > fusion.scores.columns
    ):
        yield "has a fusion that does not fit its maps or the classes"
    for size in (size for shape in fusion.shapes for size in shape):
        yield from _within("a side in fusion.shapes", size, 1, _MOST)
    yield from _within("fusion.boxes.bins", fusion.boxes.bins, 1, 256)
    yield from _among("fusion.boxes.centre", fusion.boxes.centre, CENTRES)
    yield from _among("fusion.boxes.size", fusion.boxes.size, SIZES)
    for name, scoring in (("fusion.scores.", fusion.scores), ("fusion.objectness.", fusion.objectness)):
        if scoring:
            yield from _among(name + "activation", scoring.activation, ACTIVATIONS)
            yield from _within(name + "first", scoring.first, 0, 1)
            yield from _within(name + "columns", scoring.columns, 1, _MOST)
            yield from _within(name + "power", scoring.power, 0.25, 8)
            yield from _within(name + "temperature", scoring.temperature, 1e-6, 1e6)


def _fused_extras(coding: ExtraCoding, layout: Optional[Extras]) -> _Faults:
    yield from _among("fusion.extras.activation", coding.activation, ("none", "sigmoid"))
    alike = layout and (coding.kind, coding.given, coding.point_size) == (layout.kind, layout.width, layout.point_size)
    if (
        not alike
        or (coding.kind == ROTATED and coding.width != 1)
        or not 0 < min(coding.input) <= max(coding.input) <= _MOST
    ):
        yield "has a fusion that does not fit the extras"


def _variant(variant: Variant, manifest: Manifest) -> _Faults:
    yield from _among("a graph's nms", variant.nms, NMS_FORMS)
    yield from _among("a graph's precision", variant.precision or "fp32", PRECISIONS)
    if variant.file not in manifest.hashes:
        yield "lists the graph {!r}, but not its hash".format(variant.file)
    if not 1 <= variant.batch.min <= variant.batch.opt <= variant.batch.max <= _MOST:
        yield "gives {} the batch {}:{}:{}, which does not rise from 1".format(variant.file, *variant.batch)
    if manifest.input and len(variant.inputs) != 1:
        yield "gives {} {} inputs, where a detector has one".format(variant.file, len(variant.inputs))
    for tensor in variant.inputs + variant.outputs:
        if not _DTYPE.fullmatch(tensor.dtype) or not all(-1 <= size < 1 << 31 for size in tensor.shape):
            yield "describes {!r} as {} {}, which no tensor is".format(tensor.name, tensor.dtype, list(tensor.shape))


def _detector_graph(variant: Variant, manifest: Manifest) -> _Faults:
    """A graph is made for one size, batch and count of classes, which editing the manifest does not change."""
    assert manifest.input and manifest.classes
    shapes = {tensor.role: tensor.shape for tensor in variant.inputs + variant.outputs}
    for role in ("picture", *_BEFORE_NMS, *(() if variant.nms == "none" else _AFTER_NMS)):
        if role not in shapes:
            yield "gives {} no tensor with the role {!r}".format(variant.file, role)
    first = -1 if variant.batch.dynamic else variant.batch.max
    rows = max((1, *shapes["boxes"][1:2]))
    expected = (
        ("picture", (first, 3, manifest.input.height, manifest.input.width)),
        ("boxes", (first, rows, 4)),
        ("scores", (first, rows, len(manifest.classes.ids))),
    )
    count = manifest.shortlist and manifest.shortlist.proposals
    listed = (first, rows) if manifest.shortlist else None, (first, count, 6) if count else None
    if (shapes.get("origins"), shapes.get("proposals")) != listed:
        yield "does not say rightly whether {} has a shortlist".format(variant.file)
    for role, shape in expected:
        if shapes[role] != shape:
            yield "has a size, batch or count of classes for {} {}, but {} has {}".format(
                role, list(shape), variant.file, list(shapes[role])
            )


def _extras(variant: Variant, manifest: Manifest) -> _Faults:
    layout, shapes = manifest.extras, {tensor.role: tensor.shape for tensor in variant.outputs}
    if layout is None:
        if "extras" in shapes:
            yield "lacks the extras that {} gives".format(variant.file)
        return
    yield from _among("extras.kind", layout.kind, EXTRAS)
    if not manifest.selection or variant.nms != "none" or variant.consumer:
        yield "has extras, which {} cannot carry".format(variant.file)
    points = layout.point_size in (2, 3) and layout.width % layout.point_size == 0
    sides = shapes.get("prototypes", ())
    masks = len(sides) == 4 and sides[:2] == (shapes["boxes"][0], layout.width) and min(sides[2:]) > 0
    if layout.paste:
        yield from _among("extras.paste", layout.paste, PASTES)
        masks = not sides and layout.width > 1 and layout.side**2 == layout.width
    fits = {
        KEYPOINTS: points and not sides,
        ROTATED: (layout.width, layout.point_size) == (5, 0) and not sides,
        MASKS: masks and max(sides[2:] or (0,)) <= MAX_MASK_SIDE,
    }
    if not fits[layout.kind] or layout.width < 1 or shapes.get("extras") != shapes["boxes"][:2] + (layout.width,):
        yield "describes other extras than {} gives".format(variant.file)


def _among(name: str, value: Any, known: Sequence[str]) -> _Faults:
    if value not in known:
        yield "gives {} as {!r}, which is none of {}".format(name, value, ", ".join(known))


def _within(name: str, value: float, low: float, high: float) -> _Faults:
    if not low <= value <= high:
        yield "gives {} as {}, which is not from {} to {}".format(name, value, low, high)
