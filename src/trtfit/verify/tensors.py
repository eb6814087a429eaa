"""Holds a repaired model to the original, output by output, on made-up inputs."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import onnx_ir as ir

from ..board.errors import BadInput, Refused
from ..board.probe import TensorProbe
from ..graph.evaluate import CannotRun, Session

Tensors = dict[str, np.ndarray]
Runner = Callable[[Tensors], list[np.ndarray]]

MAX_INPUT_ELEMENTS = 2**27
# Of an element's size, plus the tensor's typical size. FLOAT16 rounds after every operator.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2
# Ranges of floats and of integers: like normalised pictures and safe indices; then signed and wide.
_RANGES = (((0.0, 1.0), (0, 2)), ((-4.0, 4.0), (-3, 8)), ((0.0, 255.0), (1, 4)))
# Rounding can tip these one way or the other, and then the outputs differ by far.
_TIPPING = {"TopK", "ArgMax", "ArgMin", "NonMaxSuppression", "Floor", "Ceil", "Round", "Greater", "Less"}
_TRIES = 3


def compare_by_tensor(
    original: ir.Model, fitted: ir.Model, shapes: Mapping[str, tuple[int, ...]], copies: int = 1
) -> tuple[TensorProbe, str]:
    """The first inputs with the original's outputs, and what was proved. `fitted` takes `copies` items at once."""
    if copies * sum(map(math.prod, shapes.values())) > MAX_INPUT_ELEMENTS:
        raise BadInput(f"the model's inputs have over {MAX_INPUT_ELEMENTS} elements. Choose a smaller size or batch.")
    nodes = list(original.graph.all_nodes())
    chance = next((node for node in nodes if node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))), None)
    if chance is not None:
        raise Refused(f"the {chance.op_type} node '{chance.name}' draws random numbers, so no result can be verified.")
    (old, runtime), (new, _) = _runner(original), _runner(fitted)
    halves = any(value.dtype == ir.DataType.FLOAT16 for node in fitted.graph for value in node.outputs)
    tries = _TRIES if any(node.op_type in _TIPPING for node in nodes) else 1
    random, probes, failure = np.random.default_rng(0), [], None
    for ranges in _RANGES:
        problem = None
        for _ in range(tries):
            items = [_made_up(original, shapes, ranges, random) for _ in range(copies)]
            try:
                probe = _stacked(fitted, items, [old(item) for item in items])
            except CannotRun as error:  # these inputs make no sense to it, as indices out of range do
                failure = error
                break
            problem = _difference(probe.outputs, new(probe.inputs), _HALF_TOLERANCE if halves else _TOLERANCE)
            if problem is None:
                probes.append(probe)
                break
        if problem is not None:
            raise Refused(f"the repaired model differs from the original: {problem}. Try a newer --target.")
    if not probes:
        raise Refused(f"the original does not run on made-up inputs, so no repair can be verified. {failure}")
    return probes[0], f"the same outputs as the original in {runtime}, on {len(probes)} sets of random inputs"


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


def _made_up(
    model: ir.Model,
    shapes: Mapping[str, tuple[int, ...]],
    ranges: tuple[tuple[float, float], tuple[int, int]],
    random: np.random.Generator,
) -> Tensors:
    feeds = {}
    for value in model.graph.inputs:
        shape, dtype = shapes[value.name or ""], value.dtype or ir.DataType.FLOAT
        if dtype.is_floating_point():
            data: np.ndarray = random.uniform(*ranges[0], shape).astype(np.float32)
        else:
            low, high = {ir.DataType.BOOL: (0, 2), ir.DataType.UINT8: (0, 256)}.get(dtype, ranges[1])
            data = random.integers(low, high, shape)
        feeds[value.name or ""] = np.asarray(data).astype(dtype.numpy())
    return feeds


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
