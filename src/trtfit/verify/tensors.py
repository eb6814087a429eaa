"""Holds a repaired model to the original, output by output, on pictures and made-up inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..core.bundle.manifest import Claim
from ..core.bundle.probe import TensorProbe
from ..core.comparing.tolerances import REPAIRED, REPAIRED_AS_HALF
from ..core.errors import BadInput, Refused
from ..graph.edit import reads, upstream
from ..graph.evaluate import CannotRun, Session
from .stimuli import Stimuli, Tensors

Runner = Callable[[Tensors], list[np.ndarray]]

MAX_INPUT_ELEMENTS = 2**27
# Rounding can tip these one way or the other, and then the outputs differ by far.
_TIPPING = {"TopK", "ArgMax", "ArgMin", "NonMaxSuppression", "Floor", "Ceil", "Round", "Greater", "Less"}
_TRIES = 3
_CHANCE = ("Random", "Bernoulli", "Multinomial")


class Comparison(NamedTuple):
    probe: TensorProbe  # the most telling inputs, with the original's outputs
    claim: Claim
    item: Tensors  # the first of those inputs, as the original takes it


def compare_by_tensor(
    original: ir.Model,
    fitted: ir.Model,
    shapes: Mapping[str, tuple[int, ...]],
    copies: int = 1,
    pictures: Sequence[np.ndarray] = (),
) -> Comparison:
    """`fitted` takes `copies` at once."""
    if copies * sum(map(math.prod, shapes.values())) > MAX_INPUT_ELEMENTS:
        raise BadInput(f"the model's inputs have over {MAX_INPUT_ELEMENTS} elements. Choose a smaller size or batch.")
    nodes = list(original.graph.all_nodes())
    refuse_chance(original)
    (old, runtime), (new, _) = _runner(original), _runner(fitted)
    halves = any(value.dtype == ir.DataType.FLOAT16 for node in fitted.graph for value in node.outputs)
    tries = _TRIES if any(node.op_type in _TIPPING for node in nodes) else 1
    stimuli, shown, failure = Stimuli(original, shapes, pictures), _Shown(original), None
    for make in stimuli.kinds():
        problem = None
        for attempt in range(tries):
            items = [make(attempt, place) for place in range(copies)]
            try:
                probe = _stacked(fitted, items, [old(item) for item in items])
            except CannotRun as error:  # these inputs make no sense to it, as indices out of range do
                failure = error
                break
            problem = _difference(probe.outputs, new(probe.inputs), REPAIRED_AS_HALF if halves else REPAIRED)
            if problem is None:
                shown.add(probe, items[0])
                break
        if problem is not None:
            raise Refused(f"the repaired model differs from the original: {problem}. Try a newer --target.")
    if shown.best is None:
        raise Refused(f"the original does not run on made-up inputs, so no repair can be verified. {failure}")
    blank = shown.never
    text = f"the same outputs as the original in {runtime}, on {shown.count} inputs: {stimuli.description}"
    if blank:
        cure = ". Give --images that show what it detects" if stimuli.takes_pictures else ""
        text = f"{text}. But they all leave '{blank[0]}' empty or unchanged{cure}"
    return Comparison(shown.probe(), Claim("assumed" if blank else "proved", text), shown.item)


def refuse_chance(model: ir.Model) -> None:
    chance = next((node for node in model.graph.all_nodes() if node.op_type.startswith(_CHANCE)), None)
    if chance is not None:
        raise Refused(f"the {chance.op_type} node '{chance.name}' draws random numbers, so no result can be verified.")


class _Shown:
    """What the inputs so far have drawn out of a model. Outputs that stay empty or unchanged prove nothing."""

    def __init__(self, model: ir.Model) -> None:
        inputs = set(model.graph.inputs)
        self._names = [
            value.name or ""
            for value in model.graph.outputs
            if value in inputs or any(inputs.intersection(reads(node)) for node in upstream([value]))
        ]
        self._first: Tensors = {}
        self._moved: set[str] = set()
        self.best: TensorProbe | None = None
        self.item: Tensors = {}
        self.count = 0

    @property
    def never(self) -> list[str]:
        return [name for name in self._names if name not in self._moved]

    def add(self, probe: TensorProbe, item: Tensors) -> None:
        self.count, self._first = self.count + 1, self._first or probe.outputs
        self._moved.update(name for name in self._names if not np.array_equal(probe.outputs[name], self._first[name]))
        if self.best is None or len(self._empty(probe)) < len(self._empty(self.best)):
            self.best, self.item = probe, item

    def probe(self) -> TensorProbe:
        assert self.best is not None
        return self.best._replace(blank=tuple(dict.fromkeys(self.never + self._empty(self.best))))

    def _empty(self, probe: TensorProbe) -> list[str]:
        return [name for name in self._names if not probe.outputs[name].any()]


def _runner(model: ir.Model) -> tuple[Runner, str]:
    try:
        return Session(model), "ONNX Runtime"
    except CannotRun as error:  # it lacks kernels for some types and the newest opsets
        from onnx.reference import ReferenceEvaluator

        try:
            evaluator = ReferenceEvaluator(ir.to_proto(model))
        except Exception:
            raise Refused(f"the model cannot be run here, so no repair can be verified. {error}") from None

    def run(feeds: Tensors) -> list[np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(output) for output in evaluator.run(None, feeds)]
        except Exception as error:  # its errors share no base class
            raise CannotRun(f"ONNX's reference evaluator cannot run the model: {error}") from None

    return run, "ONNX's reference evaluator"


def _stacked(fitted: ir.Model, items: list[Tensors], answers: list[list[np.ndarray]]) -> TensorProbe:
    """The items and their answers as one batch, in the types that `fitted` has."""

    def joined(value: ir.Value, parts: list[np.ndarray]) -> np.ndarray:
        data = parts[0] if len(parts) == 1 else np.concatenate([np.atleast_1d(part) for part in parts])
        return np.asarray(data).astype(value.dtype.numpy()) if value.dtype else data

    inputs, outputs = fitted.graph.inputs, enumerate(fitted.graph.outputs)
    return TensorProbe(
        {value.name or "": joined(value, [item[value.name or ""] for item in items]) for value in inputs},
        {value.name or "": joined(value, [answer[index] for answer in answers]) for index, value in outputs},
    )


def _difference(expected: Tensors, actual: list[np.ndarray], tolerance: float) -> str | None:
    for (name, old), new in zip(expected.items(), actual, strict=False):
        if old.shape != new.shape:
            return f"the output '{name}' should have the shape {list(old.shape)}, not {list(new.shape)}"
        if old.dtype.kind in "biu":
            same = old == new
        else:
            old, new = old.astype(np.float64), new.astype(np.float64)
            sizes = np.abs(old[np.isfinite(old)])
            typical = float(np.median(sizes)) or float(sizes.mean()) if sizes.size else 0.0
            same = np.isclose(new, old, rtol=tolerance, atol=tolerance * typical + 1e-6, equal_nan=True)
        if not same.all():
            at = np.unravel_index(np.argmin(same), same.shape)
            return f"the output '{name}' should be {old[at]:.6g} at {list(map(int, at))}, not {new[at]:.6g}"
    return None
