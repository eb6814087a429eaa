"""Holds a new engine to the original model's answers, before it is kept. Each proof gives None, or where they part."""

from typing import Optional, Tuple

import numpy as np

from . import compare, cuda, nms
from .adapter.running import Engine
from .bundle import PROBE, Bundle
from .compare import Tolerance
from .manifest import Variant
from .preprocess import prepare, window
from .probe import Probe, load_probe, load_tensor_probe
from .runtime.pipeline import Tensors, by_role, chosen_by_graph
from .runtime.session import Session
from .spec import Selection

# TensorRT's kernels add in their own order. INT8's accuracy is judged by `convert`, on many pictures; here it only
# has to be the same network.
_NETWORK = {"fp32": Tolerance(0.02, 0.03), "fp16": Tolerance(0.08, 0.15), "int8": Tolerance(0.5, 1.0)}
_NMS = Tolerance(0.003, 0.01)  # on the same boxes, which a plugin may round to FP16
_TENSOR_ERROR = {"fp32": 0.01, "fp16": 0.05, "int8": 0.5}  # the error's norm over the tensor's; of integers, the share


def engine(bundle: Bundle, variant: Variant, plan: bytes, precision: str) -> Optional[str]:
    """Runs the bundle's probe."""
    spec, selection = bundle.manifest.input, bundle.manifest.selection
    session = _open(plan)
    if spec is None or selection is None:
        return _tensors(bundle, variant, session, precision)
    probe = load_probe(bundle.checked(PROBE))
    batch = variant.batch.opt
    outputs = by_role(variant, session({variant.inputs[0].name: np.stack([prepare(spec, probe.picture)] * batch)}))
    for item in sorted({0, batch - 1}):
        problem = _network(probe, outputs["boxes"][item], outputs["scores"][item], selection, precision)
        if not problem and precision == "fp32":  # in lower precision, near ties among boxes fall either way
            found = nms.select(outputs["boxes"][item], outputs["scores"][item], selection)
            shown = window(spec, probe.picture.shape[1], probe.picture.shape[0])
            problem = compare.after_nms(probe.detections, found, selection, _NETWORK[precision], shown)
        if not problem and variant.nms != "none":
            problem = _suppression(outputs, item, selection)
        if problem:
            return problem
    return None


def nms_stage(bundle: Bundle, variant: Variant, plan: bytes) -> Optional[str]:
    """Runs a variant's NMS alone on crowds of boxes, since the probe may show it nothing to suppress."""
    selection = bundle.manifest.selection
    assert selection
    session = _open(plan)
    batch, box_count, classes = session.ports["scores"].shape
    crowds = [_crowd(seed, box_count, classes, selection) for seed in range(variant.batch.opt if batch < 0 else batch)]
    inputs = {name: np.stack(part) for name, part in zip(("boxes", "scores"), zip(*crowds))}
    outputs = dict(by_role(variant, session(inputs)), **inputs)
    problems = (_suppression(outputs, item, selection) for item in range(len(crowds)))
    return next(filter(None, problems), None)


def _open(plan: bytes) -> Session:
    with cuda.Current():
        return Session(Engine(plan))


def _network(
    probe: Probe, boxes: np.ndarray, scores: np.ndarray, selection: Selection, precision: str
) -> Optional[str]:
    tolerance = _NETWORK[precision]
    # No one sees the box of a row that scores next to nothing, and training has not held it steady.
    best = probe.scores.max(axis=1)
    shaky = (best < min(selection.score_threshold, best.max()) / 2) & (precision != "fp32")
    actual = np.where(shaky[:, None], probe.boxes, boxes[probe.rows])
    problem = compare.before_nms((probe.boxes, probe.scores), (actual, scores[probe.rows]), tolerance)
    if problem:
        return problem
    others = scores.max(axis=1)
    others[probe.rows] = 0
    if not others.max() <= best.min() + tolerance.score:  # written so that NaN fails
        return "the scores part before NMS: box {} should score under {:.4f}, not {:.4f}".format(
            others.argmax(), best.min(), others.max()
        )
    return None


def _suppression(outputs: Tensors, item: int, selection: Selection) -> Optional[str]:
    """The graph's NMS against NumPy's on the very same boxes, which tells its faults from the network's rounding."""
    expected = nms.select(outputs["boxes"][item], outputs["scores"][item], selection)
    # With the threshold off, so that scores which come out too low are seen, not hidden.
    actual = chosen_by_graph(outputs, item, selection._replace(score_threshold=-np.inf))
    problem = compare.after_nms(expected, actual, selection, _NMS)
    return problem and "its NMS is wrong: " + problem


def _crowd(seed: int, box_count: int, classes: int, selection: Selection) -> Tuple[np.ndarray, np.ndarray]:
    """A few objects, each seen by several boxes, in numbers that FP16 holds exactly."""
    random = np.random.RandomState(seed)
    count = min(box_count, selection.max_detections, 48)
    objects = random.randint(0, 8, count)
    corners = random.randint(16, 128, (8, 2))[objects] + random.randint(-12, 13, (count, 2))
    rows = random.permutation(box_count)[:count]
    boxes, scores = np.zeros((box_count, 4), np.float32), np.zeros((box_count, classes), np.float32)
    boxes[rows] = np.hstack([corners, corners + random.randint(64, 96, (count, 2))]) / 256
    levels = np.linspace(selection.score_threshold, 1, count + 2)[1:-1]
    scores[rows, random.randint(0, classes, 8)[objects]] = random.permutation(levels).astype(np.float16)
    return boxes, scores


def _tensors(bundle: Bundle, variant: Variant, session: Session, precision: str) -> Optional[str]:
    probe = load_tensor_probe(bundle.checked(PROBE))
    batched = {tensor.name for tensor in variant.inputs + variant.outputs if -1 in tensor.shape[:1]}

    def fitted(tensors: Tensors) -> Tensors:
        """The engine may have been built for another batch than the probe's."""
        return {
            name: array[np.arange(np.clip(len(array), variant.batch.min, variant.batch.max)) % len(array)]
            if name in batched and variant.batch.dynamic
            else array
            for name, array in tensors.items()
        }

    outputs = session(fitted(probe.inputs))
    for name, expected in fitted(probe.outputs).items():
        actual = outputs[name]
        if actual.size != expected.size:
            return "the output {} should have shape {}, not {}".format(name, list(expected.shape), list(actual.shape))
        error = _relative_error(expected.ravel(), actual.ravel())
        if not error <= _TENSOR_ERROR[precision]:
            return "the output {} is off by {:.1%} of its size".format(name, error)
    return None


def _relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    if expected.dtype.kind != "f":
        return np.count_nonzero(expected != actual) / max(expected.size, 1)
    finite = np.isfinite(expected)
    expected, actual = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-6))
