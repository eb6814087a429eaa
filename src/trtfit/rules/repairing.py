"""Applies the rules' repairs to a model, until only what the target reads rightly is left."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from ..core.bundle.manifest import Repair
from ..core.errors import Refused
from ..core.facts.jetson import where_to_get
from ..graph import nodes
from ..graph.edit import standard, subgraphs, tidy
from ..graph.saving import ir_version
from ..targets import Target
from ..targets.tensorrt import TensorRT
from . import respelling
from .cannot import Cannot
from .catalogue import RULES, quantization_form, shape_mismatch
from .finding import describe, faults_of, label, later_lines, subjects
from .reading import opset, stamp, unstamp
from .rule import Fault, Rule, Subject
from .writer import Writer

OLDEST_OPSET = 11
_SHOWN = 8  # causes in one refusal


class Failure(NamedTuple):
    """A blocker that stays."""

    rule: str
    fault: Fault | None  # None where the target reads the node, but not in an opset that it knows
    subject: Subject
    reason: str


@dataclass
class Outcome:
    repairs: list[Repair] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


def repair(model: ir.Model, target: Target, lowest_opset: int = OLDEST_OPSET) -> tuple[ir.Model, list[Repair]]:
    """Changes a folded model into one that `target` reads rightly, in an opset from 11 to its highest."""
    outcome = attempt(model, target.tensorrt, lowest_opset)
    if outcome.failures:
        reasons = explain(outcome.failures, target.tensorrt)
        raise Refused("\n  ".join([f"the model cannot be repaired for {target}:", *reasons]))
    unstamp(model)
    tidy(model)
    return model, outcome.repairs


def attempt(model: ir.Model, tensorrt: TensorRT, lowest_opset: int = OLDEST_OPSET) -> Outcome:
    """Repairs what can be repaired, in place. With any failure, the model is of no further use."""
    return _Repairer(model, tensorrt, lowest_opset).run()


class _Repairer:
    def __init__(self, model: ir.Model, tensorrt: TensorRT, lowest_opset: int) -> None:
        self._model, self._tensorrt = model, tensorrt
        self._old_opset = model.opset_imports.get("", OLDEST_OPSET)
        self._opset = min(max(self._old_opset, lowest_opset), tensorrt.max_opset)
        self._writer = Writer(model, tensorrt, self._opset)
        self._done: Counter[tuple[Rule, str, bool]] = Counter()
        self._failures: list[Failure] = []
        # The repairs that led to a node. None is tried on its own result, so that repairing ends.
        self._history: dict[ir.Node, frozenset[tuple[Rule, str]]] = {}
        self._graph_reasons: dict[Rule, str] = {}

    def run(self) -> Outcome:
        graph = self._model.graph
        stamp(self._model)
        for rule in RULES:
            if rule.repair_graph is not None:
                self._whole_graph(rule)
        self._walk(graph)
        for port in dict.fromkeys([*graph.inputs, *graph.outputs]):
            for rule, fault in faults_of(port, self._tensorrt):
                if fault.kind.blocks:
                    self._failures.append(Failure(rule.name, fault, port, self._graph_reasons.get(rule, "")))
        self._model.opset_imports[""] = self._opset
        self._model.ir_version = min(max(self._model.ir_version, 6), ir_version(self._opset))
        repairs = [
            Repair(rule.name, problem, rule.action, count, exact)
            for (rule, problem, exact), count in self._done.items()
        ]
        if self._opset != self._old_opset:
            problem, action = f"the model has opset {self._old_opset}", f"rewritten in opset {self._opset}"
            repairs.append(Repair("opset", problem, action, len(graph)))
        return Outcome(repairs, self._failures)

    def _whole_graph(self, rule: Rule) -> None:
        assert rule.repair_graph is not None
        graph = self._model.graph
        found = [(fault, subject) for subject in subjects(graph) if (fault := rule.find(subject, self._tensorrt))]
        if not found:
            return
        self._writer.begin()
        try:
            rule.repair_graph(graph, self._writer)
        except Cannot as reason:
            self._graph_reasons[rule] = str(reason)
            return
        left = set(subjects(graph))
        for fault, subject in found:
            if subject not in left or rule.find(subject, self._tensorrt) is not fault:
                self._done[rule, describe(fault, [subject]), self._writer.exact] += 1

    def _walk(self, graph: ir.Graph) -> None:
        for node in graph:  # which also visits the nodes that a repair puts after this one
            if standard(node) and not subgraphs(node) and any(value.shape is None for value in node.outputs):
                nodes.infer(node, {"": opset(node)})  # a repair upstream may have made it possible
            if not self._replaced(node):
                for body in subgraphs(node):
                    self._walk(body)

    def _replaced(self, node: ir.Node) -> bool:
        history = self._history.get(node, frozenset())
        faults, failures, hint = dict(faults_of(node, self._tensorrt)), [], ""
        for rule in RULES:
            fault = faults.get(rule)
            if fault is None and not (standard(node) and rule.respells(node, self._opset)):
                continue
            reason = self._graph_reasons.get(rule, "")
            if rule.repair is not None and (rule, node.op_type) not in history:
                self._writer.begin()
                try:
                    made = self._writer.replace(node, rule.repair(node, self._writer))
                except (Cannot, IndexError, TypeError, ValueError) as error:  # NumPy's, on senseless operands
                    self._writer.begin()
                    reason = hint = str(error) if isinstance(error, Cannot) else f"its settings do not fit ({error})"
                    if rule is shape_mismatch.RULE:  # another repair would only hide it
                        self._failures.append(Failure(rule.name, fault, node, reason))
                        return False
                else:
                    self._history.update(dict.fromkeys(made, history | {(rule, node.op_type)}))
                    if fault is not None or not self._writer.exact:
                        problem = (
                            describe(fault, [node]) if fault else f"opset {self._opset} has no such {node.op_type}"
                        )
                        self._done[rule, problem, self._writer.exact] += 1
                    return True
            if fault is not None and fault.kind.blocks:
                failures.append(Failure(rule.name, fault, node, reason))
        if not failures and standard(node):
            try:
                respelling.carry_over(node, self._opset)
                if history and not respelling.takes(node, self._opset):
                    raise Cannot(f"its repair needs a {node.op_type} of types that opset {self._opset} lacks")
            except Cannot as error:
                failures.append(Failure("opset", None, node, hint or str(error)))
        self._failures.extend(failures)
        return False


def explain(failures: list[Failure], tensorrt: TensorRT) -> list[str]:
    """A line for each cause, and the way out."""
    groups: dict[tuple[str, Fault | None], list[Failure]] = {}
    for failure in failures:
        groups.setdefault((failure.rule, failure.fault), []).append(failure)
    lines = []
    for (rule, fault), group in list(groups.items())[:_SHOWN]:
        first, found = group[0], [failure.subject for failure in group]
        more = f" and {len(group) - 1} more" if len(group) > 1 else ""
        problem = describe(fault, found) if fault else "it cannot be written in an opset that this TensorRT knows"
        lines.append(f"{label(first.subject)}{more}: {problem} [{rule}]; {first.reason or 'it has no equivalent'}.")
    if len(groups) > _SHOWN:
        lines.append(f"There are {len(groups) - _SHOWN} more causes; `trtfit check` lists them.")
    return [*lines, _way_out(failures, tensorrt)]


def _way_out(failures: list[Failure], tensorrt: TensorRT) -> str:
    if any(failure.rule == shape_mismatch.RULE.name for failure in failures):
        return "No runtime takes that. Mend the model, or export it again at the size that you use."
    if any(failure.rule == quantization_form.RULE.name and failure.reason for failure in failures):
        return "Start from the model before quantisation, and give `convert` --precision int8."
    stuck = [failure.subject for failure in failures if not failure.fault]
    needed = max((opset(node) for node in stuck if isinstance(node, ir.Node)), default=0)
    for line in later_lines(tensorrt):
        faults = (fault for failure in failures for _, fault in faults_of(failure.subject, line))
        if line.max_opset >= needed and not any(fault.kind.blocks for fault in faults):
            oldest = where_to_get(line.version)
            return f"The oldest that takes it is {oldest}. Choose that target, or export without those parts."
    return "No known TensorRT takes all of that. Export the model without those parts."
