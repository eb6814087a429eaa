"""Brings a detector's networks to the precision asked for, and holds the result to FP32's detections."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..core.bundle.manifest import Batch, Claim, Repair
from ..core.comparing.pairing import pair
from ..core.console import note
from ..core.errors import BadInput, Refused
from ..core.pictures import pictures_in, read_picture
from ..core.spec import Extras
from ..core.steps.extras import Carried
from ..core.steps.preprocess import prepare
from ..core.steps.selecting import Candidates
from ..detector import Detector
from ..graph.evaluate import Session
from ..lower.precision import calibration_cache, half, int8, placing
from ..targets import Target
from ..verify import gate
from ..verify.pictures import spread_over
from .options import Precision

MIN_CALIBRATION_PICTURES = 8
MAX_CALIBRATION_PICTURES = 400
_HOLD_OUT_EVERY = 4
_OVERFLOW_PICTURES = 3
_NOISE_PICTURES = 8

Networks = dict[Batch, ir.Model]  # the same network at each batch; a batch of 1 is always possible in the last


@dataclass
class Lowered:
    written: Networks = field(default_factory=dict)  # with the precision in the graph; empty if the builder sets it
    calibration: str | None = None
    claims: list[Claim] = field(default_factory=list)
    simulated: ir.Model | None = None  # INT8 for one picture, as ONNX Runtime can run it


def check_request(precision: Precision, target: Target) -> None:
    if precision.name != "int8":
        return
    board = target.board
    if board and not board.int8:
        raise Refused(f"a {board.title} has no fast INT8 arithmetic. Use --precision fp16, its fastest.")
    count = len(pictures_in(precision.images)) if precision.images else 0
    if count < MIN_CALIBRATION_PICTURES:
        raise BadInput(
            f"INT8 is calibrated and judged on pictures like those it will see, and there are {count}. Give --images a "
            f"folder of at least {MIN_CALIBRATION_PICTURES}, better 100 or more; they need no labels."
        )


def guard_overflow(networks: Networks, detector: Detector, pictures: Sequence[np.ndarray]) -> list[Repair]:
    """Done at every precision, since `build --precision fp16` may be asked for later."""
    tensors = half.overflowing(_single(networks), _prepared(detector, pictures[-_OVERFLOW_PICTURES:]))
    held = [half.hold_in_fp32(network, tensors) for network in networks.values()]
    problem = f"{len(tensors)} tensor{'s come' if len(tensors) > 1 else ' comes'} too near FP16's limit of 65504"
    return [Repair("fp16-overflow", problem, "kept in FP32 at every precision", held[0])] if tensors else []


def lower_precision(
    networks: Networks, detector: Detector, pictures: Sequence[np.ndarray], precision: Precision, target: Target
) -> Lowered:
    if precision.name == "int8":
        return _int8(networks, detector, precision, target)
    if precision.name == "fp32" or not target.tensorrt.strongly_typed:
        return Lowered()
    halved = {batch: half.to_half(network) for batch, network in networks.items()}
    exact, rough = (_candidates(_single(each), detector, pictures) for each in (networks, halved))
    # Pictures with nothing to detect still have their best boxes.
    threshold = min(detector.selection.score_threshold, max(float(scores.max()) for _, scores in exact) / 2)
    detector = detector.selecting(detector.selection._replace(score_threshold=threshold))
    losses = {"detections": gate.loss(exact, rough, detector.selection)}
    losses |= _extras_lost(networks, halved, detector, pictures)
    judging = f"{len(pictures)} pictures", "Use --precision fp32", precision
    return Lowered(halved, claims=[_judge(each, *judging, what) for what, each in losses.items()])


def _int8(networks: Networks, detector: Detector, precision: Precision, target: Target) -> Lowered:
    assert precision.images
    paths = spread_over(precision.images, MAX_CALIBRATION_PICTURES)
    held_out = paths[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    note(f"Calibrating INT8 on {len(paths) - len(held_out)} pictures, and judging it on {len(held_out)} others")
    paths = [path for path in paths if path not in held_out]
    scales = int8.calibrate(_single(networks), _prepared(detector, _read(paths)))
    some = paths[:: math.ceil(len(paths) / _NOISE_PICTURES)]
    sets = int8.to_spare(_single(networks), scales, _prepared(detector, _read(some)))
    by_cache = target.tensorrt.max_opset < int8.PER_CHANNEL_OPSET
    # With a cache, TensorRT times each layer's precisions itself; where types are strong, the stem would be in FP32.
    stem = set() if by_cache or target.tensorrt.strongly_typed else placing.slow_stem(_single(networks))
    choices = [spared for spared in dict.fromkeys(frozenset(each | stem) for each in sets) if scales.keys() - spared]
    if not choices:
        raise Refused("this network has no inner convolution to quantise. Use --precision fp16.")
    exact = _candidates(_single(networks), detector, _read(held_out))
    addends = {} if by_cache else placing.addend_scales(_single(networks), _prepared(detector, _read(paths)))
    for spared in choices:
        used = {name: scale for name, scale in scales.items() if name not in spared}
        stored: set[str] = set()
        if by_cache:
            used = calibration_cache.with_tensors_between(_single(networks), used, _prepared(detector, _read(paths)))
        else:
            used, stored = placing.place(_single(networks), used, spared, addends)
        quantised = {batch: int8.quantise(network, used, stored) for batch, network in networks.items()}
        rough = _candidates(_single(quantised), detector, _read(held_out))
        losses = {"detections": gate.loss(exact, rough, detector.selection)}
        losses |= _extras_lost(networks, quantised, detector, _read(held_out))
        if all(loss is None or loss <= precision.max_loss for loss in losses.values()):
            break
        note(f"With {len(spared)} of {len(scales)} tensors spared, INT8 changes too much")
    way_out = "Use --precision fp16, or calibrate on more pictures like those it will see"
    judging = f"{len(held_out)} held-out pictures", way_out, precision
    claim, *others = (_judge(each, *judging, what) for what, each in losses.items())
    if spared:
        why = "which rounding would upset" + " or slow down" * bool(stem)
        rest = f"it spares {len(spared)} of {len(scales)} tensors, {why}"
        claim = claim._replace(text=f"{claim.text}; {rest}")
    if by_cache:
        return Lowered(calibration=calibration_cache.text(used), claims=[claim, *others], simulated=_single(quantised))
    return Lowered(quantised, claims=[claim, *others], simulated=_single(quantised))


def _judge(loss: float | None, where: str, way_out: str, precision: Precision, what: str = "detections") -> Claim:
    name = precision.name.upper()
    if loss is None:
        raise Refused(
            f"{name} cannot be judged: in FP32 the model detects nothing on the {where}. Give --images pictures that "
            "show what it detects."
        )
    finding = f"{name} changes {loss:.1f}% of FP32's {what} on {where}"
    if not loss <= precision.max_loss:
        raise Refused(
            f"{finding}, and the limit is {precision.max_loss:g}%. No bundle was written. {way_out}; or accept the "
            "loss with --max-loss."
        )
    return Claim("approximate", f"{finding} (the limit is {precision.max_loss:g}%)")


def _extras_lost(
    exact: Networks, rough: Networks, detector: Detector, pictures: Iterable[np.ndarray]
) -> dict[str, float | None]:
    """By their kind, if the detector has any."""
    if (layout := detector.extras) is None:
        return {}
    sessions = [Session(_single(each)) for each in (exact, rough)]

    def answers() -> Iterator[tuple[Candidates, Carried, Carried]]:
        for planes in _prepared(detector, pictures):
            old, new = ([output[0] for output in session({"picture": planes[None]})] for session in sessions)
            yield Candidates(*old[:2]), *_carried(layout, old, new, detector.shortlists)

    return {layout.kind: gate.extras_loss(answers(), detector.selection, detector.input)}


def _carried(
    layout: Extras, old: Sequence[np.ndarray], new: Sequence[np.ndarray], shortlists: bool
) -> tuple[Carried, Carried]:
    """Where rows move, each is compared with the one of its origin. One that has none is the other gate's matter."""
    if not shortlists:
        return Carried(layout, *old[2:]), Carried(layout, *new[2:])
    ours, theirs = pair(Candidates(*old[:2]), old[-1], Candidates(*new[:2]), new[-1])
    moved = old[2].copy()
    moved[ours] = new[2][theirs]
    return Carried(layout, old[2]), Carried(layout, moved)


def _single(networks: Networks) -> ir.Model:
    return next(network for batch, network in networks.items() if batch.min == 1)


def _read(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    return map(read_picture, paths)


def _prepared(detector: Detector, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return (prepare(detector.input, picture) for picture in pictures)


def _candidates(network: ir.Model, detector: Detector, pictures: Iterable[np.ndarray]) -> list[Candidates]:
    session, kept = Session(network), []
    for planes in _prepared(detector, pictures):
        boxes, scores = (output[0] for output in session({"picture": planes[None]})[:2])
        best = np.argsort(-scores.max(axis=1))[:2000]  # all rows of a hundred pictures would take gigabytes
        kept.append(Candidates(boxes[best], scores[best]))
    return kept
