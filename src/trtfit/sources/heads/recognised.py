"""Lifts an ONNX model of a family that its graph shows, or that the user names and the graph allows."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ...core.bundle.manifest import Claim
from ...detector import Detector, one_stage
from ...detector.head.binding import bind
from ...graph.edit import cut, shapes_by_name
from ...graph.evaluate import Session
from .. import labels
from ..conventions import Conventions
from ..hints import Hints
from ..lifted import Lifted
from . import anchor_maps, evidence, pixels
from .choice import NoReading, Reading, choose, describe
from .extras import with_extra
from .original import OnnxOriginal
from .picture import PictureInput


def lift(
    model: ir.Model,
    picture: PictureInput,
    fixed: ir.Model,
    size: tuple[int, int],
    name: str | None,
    hints: Hints,
    before_nms: bool = False,
) -> Lifted | NoReading:
    """`fixed` is the model at that size."""
    gathered = [replace(each, before_nms=True) if before_nms else each for each in evidence.gather(fixed, size)]
    chosen = choose(fixed, [*gathered, *filter(None, map(with_extra, gathered))], name)
    if isinstance(chosen, NoReading):
        return chosen
    reading, rivals = chosen
    if (other := picture.size_input) is not None and not _only_scales_boxes(picture, reading):
        return NoReading(f"its input {other.name!r} does something else than scale the boxes to the picture's size")
    family, table, found = reading
    found.tail.keep_in_fp32()
    own = None if table.extra else anchor_maps.rewritten(found, table)
    trunk = cut(fixed, list(fixed.graph.inputs), own.tensors if own else table.tensors)
    stated = _as_stated(reading, picture, trunk, hints)
    conventions = stated.overruled(hints)
    spec, classes = conventions.input(*size), labels.of_model(table.class_ids, model.metadata_props)
    steps = one_stage(trunk, own.head if own else table.describe(), spec, conventions.selection())
    detector = Detector(family.title, spec, steps, classes)
    original = OnnxOriginal(
        picture,
        spec,
        bind(table.describe(), shapes_by_name(table.tensors), size),
        detector.head.outputs,
        found.ranking if conventions.best_class_only == stated.best_class_only else None,
        found.best_class,
        own.order if own else slice(None),
    )
    grounds = "going by what its last layers compute" if reading.shown else "as --head says"
    meaning = f"the outputs are a {family.title}'s, {grounds}: {describe(reading)} (--head)"
    left_out = Claim("approximate", f"the model also gives {reading.left_out}, which the bundle leaves out")
    claims = (left_out,) if reading.left_out else ()
    return Lifted(detector, original, claims, model, conventions=conventions, head=meaning, other_heads=rivals)


def _as_stated(reading: Reading, picture: PictureInput, trunk: ir.Model, hints: Hints) -> Conventions:
    """The family's, but for what the model itself says."""
    stated, ranking = pixels.as_stated(reading.family.conventions, picture, trunk, hints), reading.found.ranking
    if ranking is not None:
        stated = replace(stated, max_detections=ranking.listed.boxes.rows, best_class_only=ranking.best_class_only)
    if reading.found.best_class is not None:
        stated = replace(stated, best_class_only=True)
    if (
        picture.size_input is not None and not picture.takes_scale
    ):  # the exports of RT-DETR's and D-FINE's own authors, who resize with Pillow
        stated = replace(stated, antialias=True)
    return stated


def _only_scales_boxes(picture: PictureInput, reading: Reading) -> bool:
    """A size of 1 by 1 should give boxes in fractions, whichever side comes first. Then 2 by 2 doubles them.

    A scale of 1 leaves them in pixels, and one of 2 halves them.
    """
    assert picture.size_input is not None
    width, height = reading.found.size
    feeds = picture.feeds(np.random.default_rng(0).random((3, height, width), np.float32))
    name, session = picture.size_input.name or "", Session(picture.model)
    pairs = zip(session(feeds), session({**feeds, name: 2 * feeds[name]}), strict=True)
    changed = [(once, twice) for once, twice in pairs if not np.array_equal(once, twice)]
    factor, extent = (0.5, reading.found.size) if picture.takes_scale else (2, (1, 1))
    scaled = all((np.isclose(twice, factor * once) | (twice == once)).all() for once, twice in changed)
    return bool(changed) and scaled and reading.head.extent == extent
