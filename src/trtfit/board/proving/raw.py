"""Proves the engine of a model that is no known detector, output by output."""

from typing import Iterator, Tuple

import numpy as np

from ...core.bundle.graph_outputs import Tensors
from ...core.bundle.manifest import Variant
from ...core.bundle.probe import TensorProbe
from ...core.comparing.tolerances import TENSOR
from ..runtime.pipeline import Network
from .verdict import MORE_PICTURES, Verdict, too_weak

_SHORTEST_SLICE, _MOST_SLICES = 64, 512
_SLICE_SLACK = 5  # one slice has fewer numbers to average the rounding over


def prove(run: Network, variant: Variant, probe: TensorProbe, precision: str) -> Verdict:
    batched = {tensor.name for tensor in variant.inputs + variant.outputs if -1 in tensor.shape[:1]}

    def filled(tensors: Tensors) -> Tensors:
        """Every place of the engine's batch, which may be another than the probe's."""
        return {
            name: array[np.arange(variant.batch.max) % len(array)] if name in batched and len(array) else array
            for name, array in tensors.items()
        }

    inputs, expected = filled(probe.inputs), filled(probe.outputs)
    share, text = _gap(expected, run(inputs), precision)
    if share > 1:
        return Verdict(wrong=text)
    for name in probe.blank:
        return Verdict(unproved="the output {} shows nothing on the probe; {}".format(name, MORE_PICTURES))
    for name, array in expected.items():
        if array.any() and _gap({name: array}, {name: np.zeros_like(array)}, precision)[0] <= 1:
            return Verdict(unproved="the output {} is too faint on the probe; {}".format(name, MORE_PICTURES))
    blank = {name: np.zeros_like(array) if array.ndim > 2 else array for name, array in inputs.items()}
    if any(array.ndim > 2 for array in inputs.values()) and _gap(expected, run(blank), precision)[0] <= 1:
        return Verdict(unproved=too_weak("the answer to a blank input"))
    return Verdict(margin=1 / max(share, 1e-3))


def _gap(expected: Tensors, outputs: Tensors, precision: str) -> Tuple[float, str]:
    """The largest error as a share of its limit, and where it is."""
    gaps = [(0.0, "")]
    for name, old in expected.items():
        if outputs[name].size != old.size:
            shapes = list(old.shape), list(outputs[name].shape)
            return np.inf, "the output {} should have shape {}, not {}".format(name, *shapes)
        for where, error, slack in _errors(old, outputs[name].reshape(old.shape), TENSOR[precision]):
            text = "the output {}{} is off by {:.1%} of its size".format(name, where, error)
            gaps.append((np.inf if np.isnan(error) else error / (slack * TENSOR[precision]), text))
    return max(gaps)


def _errors(old: np.ndarray, new: np.ndarray, limit: float) -> Iterator[Tuple[str, float, float]]:
    """Of the whole, and of each slice along a short axis: boxes in pixels must not hide the scores beside them."""
    if old.dtype.kind != "f":
        telling = (old != 0) | (new != 0)  # padding agrees whatever else is wrong
        yield "", float(np.sum(old != new) / max(int(telling.sum()), 1)), 1
        return
    finite = np.isfinite(old)
    sizes = np.where(finite, old, 0).astype(np.float64) ** 2
    errors = (np.where(finite, new, 0).astype(np.float64) - np.where(finite, old, 0)) ** 2
    yield "", float(np.sqrt(errors.sum() / max(sizes.sum(), 1e-12))), 1
    for axis, length in enumerate(old.shape):
        if 1 < length <= min(_MOST_SLICES, old.size // _SHORTEST_SLICE):
            others = tuple(other for other in range(old.ndim) if other != axis)
            faint = limit / 10 * min(np.sqrt(sizes.mean()), 1) + 1e-6
            shares = np.sqrt(errors.mean(axis=others)) / (np.sqrt(sizes.mean(axis=others)) + faint)
            yield ", at {} along axis {},".format(shares.argmax(), axis), float(shares.max()), _SLICE_SLACK
