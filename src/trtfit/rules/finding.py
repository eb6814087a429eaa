"""Which rules find which faults, and how to speak of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import onnx_ir as ir

from ..targets.tensorrt import LINES, TensorRT
from .catalogue import RULES
from .rule import Fault, Rule, Subject, op_of, types_of

_NAMED = 5  # operators in one line


def subjects(graph: ir.Graph) -> list[Subject]:
    return [*dict.fromkeys([*graph.inputs, *graph.outputs]), *graph.all_nodes()]


def faults_of(subject: Subject, tensorrt: TensorRT) -> Iterator[tuple[Rule, Fault]]:
    present = types_of(subject)
    for rule, faults in _possible(op_of(subject), tensorrt):
        for fault in faults:
            if fault.fits(subject, present):
                yield rule, fault
                break


@cache
def _possible(op: str, tensorrt: TensorRT) -> list[tuple[Rule, list[Fault]]]:
    pairs = ((rule, rule.possible(op, tensorrt)) for rule in RULES)
    return [(rule, faults) for rule, faults in pairs if faults]


def later_lines(tensorrt: TensorRT) -> Iterable[TensorRT]:
    return (line for line in LINES if line.version > tensorrt.version)


def describe(fault: Fault, found: Sequence[Subject]) -> str:
    names = sorted({op_of(subject) for subject in found})
    problem = fault.problem.replace("{op}", ", ".join(names[:_NAMED]) + " and others" * (len(names) > _NAMED))
    return f"{problem}: {fault.detail(found[0])}" if fault.detail else problem


def label(subject: Subject) -> str:
    if isinstance(subject, ir.Value):
        return f"{'input' if subject.is_graph_input() else 'output'} '{subject.name}'"
    unnamed = not subject.name or subject.name.startswith(f"{subject.op_type}#")  # or only named by folding
    name = next((value.name for value in subject.outputs), "") if unnamed else subject.name
    return f"{subject.op_type} node '{name}'"
