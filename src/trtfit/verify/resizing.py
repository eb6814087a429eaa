"""Holds the runtime's resizing, and its way back to the picture, to ONNX Runtime and Pillow.

An original that does not resize for itself is fed by the runtime's code, so a fault there would change both alike.
"""

import math

import numpy as np
import onnx_ir as ir
from PIL import Image

from ..core.spec import Classes, InputSpec
from ..core.steps.gathering import Chosen, to_detections
from ..core.steps.preprocess import prepare, window
from ..graph.builder import Builder, integers
from ..graph.evaluate import Session
from . import blame
from .detections import Mismatch

# Primes, so that no new pixel falls exactly between two old ones; larger and smaller than most inputs, wide and tall.
_SIZES = ((1031, 587), (97, 211), (601, 1013), (53, 29))
_MODES = {"bilinear": "linear", "bicubic": "cubic", "nearest": "nearest"}


def verify_resizing(spec: InputSpec, classes: Classes) -> None:
    random = np.random.default_rng(0)
    for width, height in _SIZES:
        picture = random.integers(0, 256, (height, width, 3), np.uint8)
        difference = _forth(spec, picture) or _back(spec, classes, width, height)
        if difference is not None:
            raise Mismatch(f"a made-up picture of {width}x{height}", blame.INPUT, difference)


def _layout(spec: InputSpec, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the resized picture starts, its size, and the scale by which boxes go back; each as x and y."""
    own, whole = np.array([width, height]), np.array([spec.width, spec.height])
    if spec.fit == "stretch":
        return np.zeros(2, int), whole, whole / own
    scale = (whole / own).min()
    size = np.maximum((np.floor if spec.truncate else np.rint)(own * scale), 1).astype(int)
    start = (whole - size) // 2 * (spec.fit == "letterbox")
    return start, size, np.full(2, scale) if spec.truncate else size / own


def _forth(spec: InputSpec, picture: np.ndarray) -> str | None:
    (left, top), (width, height), _ = _layout(spec, picture.shape[1], picture.shape[0])
    expected = np.full((spec.height, spec.width, 3), spec.fill, np.float32)
    expected[top : top + height, left : left + width] = _resized(spec, picture, int(width), int(height))
    actual = prepare(spec, picture)
    if actual.shape != (3, spec.height, spec.width):
        return f"resizing gives the shape {list(actual.shape)}"
    errors = np.abs(actual.transpose(1, 2, 0) - expected)
    # Where a half is rounded, or a pixel is picked at a tie, the two may differ in a few places.
    worst = math.inf if spec.interpolation == "nearest" else 1 if spec.whole_pixels else 0.1
    share = 0.3 if spec.antialias else 0.05  # Pillow rounds between its passes, and its versions order them differently
    if errors.max() <= worst and np.mean(errors > 0.1) < share:
        return None
    return (
        f"resizing differs from {'Pillow' if spec.antialias else 'ONNX Runtime'}'s by up to {errors.max():.3g} of 255"
    )


def _resized(spec: InputSpec, picture: np.ndarray, width: int, height: int) -> np.ndarray:
    if spec.antialias:
        return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))
    source = ir.val("picture", ir.DataType.FLOAT, [1, 3, *picture.shape[:2]])
    graph = ir.Graph([source], [], nodes=[], opset_imports={"": 13}, name="resize")
    nothing = np.zeros(0, np.float32)
    settings = {"mode": _MODES[spec.interpolation], "coordinate_transformation_mode": spec.sampling}
    settings["nearest_mode"] = "floor" if spec.sampling == "asymmetric" else "round_prefer_ceil"
    graph.outputs.append(
        Builder(graph, "").op("Resize", source, nothing, nothing, integers(1, 3, height, width), **settings)
    )
    (planes,) = Session(ir.Model(graph, ir_version=7))({"picture": picture.transpose(2, 0, 1)[None].astype(np.float32)})
    pixels = planes[0].transpose(1, 2, 0)
    return np.floor(pixels + 0.5).clip(0, 255) if spec.whole_pixels else pixels


def _back(spec: InputSpec, classes: Classes, width: int, height: int) -> str | None:
    """A box inside the picture, the picture itself, a box over all its edges, and one outside it."""
    start, _, scale = (np.tile(part, 2) for part in _layout(spec, width, height))
    pixels = np.array([[0.1, 0.3, 0.8, 0.6], [0, 0, 1, 1], [-0.2, -0.1, 1.3, 1.2], [1.1, 0, 1.2, 1]]) * [
        width,
        height,
        width,
        height,
    ]
    boxes = (pixels * scale + start) / [spec.width, spec.height, spec.width, spec.height]
    columns, scores = np.array([len(classes.ids) - 1, 0, 0, 0]), np.array([0.9, 0.8, 0.7, 0.6])
    found = to_detections(Chosen(boxes, scores, columns), spec, classes, width, height)
    labelled = [
        (score, classes.ids[column], classes.names[column]) for score, column in zip(scores, columns, strict=True)
    ]
    if [one[1:] for one in found] != labelled[:3]:
        return "detections get the wrong scores or classes on their way back to the picture"
    if not np.allclose([one.box for one in found], pixels[[0, 1, 1]], atol=1e-3):
        return f"a box at {pixels[0].tolist()} comes back to the picture at {list(found[0].box)}"
    return None if np.allclose(window(spec, width, height), boxes[1]) else "the picture's place in the input is wrong"
