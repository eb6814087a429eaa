"""Finds all that a TensorRT would refuse or misread in a model, grouped by cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ..core.errors import Refused
from ..core.facts.parser_messages import BY_KEY
from ..graph.inlining import CALLS, inlined
from ..targets import Target
from ..targets.tensorrt import TensorRT
from .catalogue import local_function
from .finding import describe, faults_of, label, later_lines, subjects
from .preparing import infer_shapes
from .reading import stamp, unstamp
from .rule import Fault, Kind, Rule, Subject, op_of

_EXAMPLES = 3


@dataclass(frozen=True)
class Finding:
    rule: str
    kind: Kind
    problem: str
    nodes: int
    examples: tuple[str, ...]
    message: str | None  # TensorRT's own, where it has one
    fixed_in: TensorRT | None  # the first later version without the problem

    @property
    def blocks(self) -> bool:
        return self.kind.blocks


def check(model: ir.Model, target: Target) -> list[Finding]:
    """The gravest first. The model is left as it is."""
    model = inlined(model) if model.functions else ir.from_proto(ir.to_proto(model))
    infer_shapes(model)
    return survey(model, target.tensorrt)


def confirm_batch(model: ir.Model, target: Target) -> None:
    """Refuses a repaired model that its rewriting for a batch has blocked again."""
    stamp(model)
    blocker = next((finding for finding in survey(model, target.tensorrt) if finding.blocks), None)
    unstamp(model)
    if blocker:
        raise Refused(
            f"with this --batch, {target} would not take the {blocker.examples[0]}: {blocker.problem} "
            f"[{blocker.rule}]. Convert with a fixed batch, or without --batch."
        )


def survey(model: ir.Model, tensorrt: TensorRT) -> list[Finding]:
    """As `check`, for a model that `preparing` has been through."""
    groups: dict[tuple[Rule, Fault], list[Subject]] = {}
    if model.meta.get(CALLS) and local_function.CALL.affects(tensorrt):
        groups[local_function.RULE, local_function.CALL] = model.meta[CALLS]
    for subject in subjects(model.graph):
        found = list(faults_of(subject, tensorrt))
        blocked = any(fault.kind.blocks for _, fault in found)
        for rule, fault in found:
            if not (blocked and fault.kind is Kind.UNKNOWN):
                groups.setdefault((rule, fault), []).append(subject)
    findings = [_finding(rule, fault, found, tensorrt) for (rule, fault), found in groups.items()]
    return sorted(findings, key=lambda finding: list(Kind).index(finding.kind))


def _finding(rule: Rule, fault: Fault, found: Sequence[Subject], tensorrt: TensorRT) -> Finding:
    message = BY_KEY[fault.message].quote(tensorrt.version, op_of(found[0])) if fault.message else None
    fixed_in = _first_without(rule, fault, found, tensorrt)
    examples = tuple(label(subject) for subject in found[:_EXAMPLES])
    return Finding(rule.name, fault.kind, describe(fault, found), len(found), examples, message, fixed_in)


def _first_without(rule: Rule, fault: Fault, found: Sequence[Subject], tensorrt: TensorRT) -> TensorRT | None:
    """A version that fails on the same nodes in another way is no cure, and one that is in doubt only a second best."""
    doubtful = None
    for line in later_lines(tensorrt):
        if not fault.affects(line):
            ops = {op for op in set(map(op_of, found)) if rule.possible(op, line)}
            suspects = (subject for subject in found if op_of(subject) in ops)
            kinds = {other.kind for subject in suspects if (other := rule.find(subject, line))}
            if not any(kind.blocks for kind in kinds):
                if Kind.UNKNOWN not in kinds:
                    return line
                doubtful = doubtful or line
    return doubtful
