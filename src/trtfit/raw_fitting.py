"""Fits a model that is no known detector to a target: fixed shapes, repairs, and a proof by tensor."""

from collections.abc import Callable
from pathlib import Path

import onnx_ir as ir

from . import rules
from .core.bundle.manifest import Batch, Claim, Repair
from .core.bundle.probe import TensorProbe
from .core.console import note
from .core.errors import BadInput
from .graph.fold import fold
from .graph.inlining import inlined
from .lower.batch import rebatch
from .rules import sizing
from .targets import Target
from .verify.pictures import spread, tried_size, verification_pictures
from .verify.stimuli import Stimuli, Tensors
from .verify.tensors import compare_by_tensor, refuse_chance

_MOST_PICTURES = 5  # each is run on three scales
_FOLDED = "gone once shapes are fixed and constants folded"


def fit(
    model: ir.Model,
    target: Target,
    size: tuple[int, int] | None,
    batch: Batch | None,
    images: Path | None = None,
    confirm: Callable[[Tensors], Claim] | None = None,
) -> tuple[ir.Model, list[Repair], list[Claim], TensorProbe]:
    """A new model with the same input and output names. Raises `Refused` unless it gives the original's results."""
    findings = rules.check(model, target)
    check_request(model, size)
    widened = batch is not None and _needs_rebatching(model, batch)
    shapes = sizing.input_shapes(model, size, 1 if batch is None or widened else batch.max)
    fitted, made = rules.repair(fold(inlined(model), shapes), target)
    if batch is not None and widened:
        fitted = rebatch(fitted, batch)
        rules.confirm_batch(fitted, target)
    copies = tried_size(batch) if batch is not None and widened else 1
    pictures = spread(list(verification_pictures(images, None).values())[::-1], _MOST_PICTURES)[::-1]
    probe, evidence, item = compare_by_tensor(model, fitted, shapes, copies, pictures)
    translation = [confirm(item)] if confirm else []
    if images and not Stimuli(model, shapes, pictures).takes_pictures:
        note("No input of this model is shaped like a picture, so --images is not used.")

    repaired = {repair.rule for repair in made}
    gone = [Repair(f.rule, f.problem, _FOLDED, f.nodes) for f in findings if f.blocks and f.rule not in repaired]
    return fitted, [*gone, *made], [evidence, *translation, *_changes(model, fitted, made)], probe


def check_request(model: ir.Model, size: tuple[int, int] | None) -> None:
    """Raises what would stop `fit` on every target."""
    _check_size(model, size)
    sizing.input_shapes(model, size)
    refuse_chance(model)


def _needs_rebatching(model: ir.Model, batch: Batch) -> bool:
    """Whether the batch is had by rewriting a graph for one item, not by fixing an open axis."""
    inputs = model.graph.inputs
    firsts = {None if 0 in sizing.open_axes(value) else value.shape[0] for value in inputs if value.shape}
    if not batch.dynamic and firsts <= {None, batch.max}:
        return False
    if not firsts <= {None, 1} or not all(value.shape for value in inputs):
        raise BadInput(
            "the model's inputs have no first axis of size 1 or open, so --batch cannot apply. Leave it out."
        )
    return True


def _check_size(model: ir.Model, size: tuple[int, int] | None) -> None:
    if size is None or sizing.needs_size(model):
        return
    sides = [tuple(value.shape or ())[first : first + 2] for value in model.graph.inputs for first in (1, 2)]
    if size[::-1] not in sides:
        raise BadInput("the model's input sizes are fixed, and --size differs. Leave it out, or export at that size.")


def _changes(old: ir.Model, new: ir.Model, repairs: list[Repair]) -> list[Claim]:
    """What the model's user has to know."""
    claims = [Claim("approximate", f"{repair.problem}: {repair.action}") for repair in repairs if not repair.exact]
    for before, after in zip(
        [*old.graph.inputs, *old.graph.outputs], [*new.graph.inputs, *new.graph.outputs], strict=True
    ):
        if before.dtype and after.dtype and before.dtype != after.dtype:
            claims.append(
                Claim("assumed", f"you bind '{after.name}' as {after.dtype.name}; it was {before.dtype.name}")
            )
    return claims
