"""What a rule is made of."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import onnx_ir as ir

from ..core.facts.jetson import Version
from ..core.facts.operators import OPERATOR_SINCE
from ..targets.tensorrt import TensorRT
from .writer import Results, Writer

ANY = "*"  # a fault of any node
PORT = "<port>"  # a fault of the model's inputs and outputs: its test gets a value, not a node

ONLY_RTX = (99,)  # as `since`, for a fault that no other TensorRT has

Subject = ir.Node | ir.Value


class Kind(Enum):
    REFUSED = "refused"
    WRONG = "silently wrong"
    UNKNOWN = "unknown"
    FP16 = "risky in FP16"
    WARNING = "harmless warning"

    @property
    def blocks(self) -> bool:
        return self in (Kind.REFUSED, Kind.WRONG)


@dataclass(frozen=True, eq=False)
class Fault:
    """One way in which some TensorRT versions fail on a node."""

    ops: str  # operator names, separated by spaces
    problem: str  # {op} stands for the operators at fault
    when: Callable[[Any], object] = lambda subject: True
    kind: Kind = Kind.REFUSED
    since: Version = (7, 1)
    until: Version | None = None  # the first version without it
    message: str | None = None  # a key in `parser_messages`
    rtx: bool | None = None  # whether TensorRT-RTX has it, where that differs from TensorRT 11
    types: Set[ir.DataType] | None = None  # if given, one of the subject's tensors must have one of these
    detail: Callable[[Any], str] | None = None  # says more about one subject

    def fits(self, subject: Subject, present: Set[ir.DataType]) -> bool:
        """`present` is `types_of(subject)`, which is worth having once for all faults."""
        return (self.types is None or not present.isdisjoint(self.types)) and bool(self.when(subject))

    def affects(self, tensorrt: TensorRT) -> bool:
        if tensorrt.rtx and self.rtx is not None:
            return self.rtx
        return self.since <= tensorrt.version and (self.until is None or tensorrt.version < self.until)


@dataclass(frozen=True, eq=False)
class Rule:
    """One cause of trouble. Its module's docstring is its entry in the manual."""

    name: str
    faults: Sequence[Fault]  # a subject gets the first that fits, so the gravest come first
    action: str = ""  # what the repair does
    # Reads a node of any opset, and writes what gives its outputs in the writer's; or raises Cannot.
    repair: Callable[[ir.Node, Writer], Results] | None = None
    # For a fault that runs through the whole graph. It is called once, before the nodes' repairs.
    repair_graph: Callable[[ir.Graph, Writer], None] | None = None
    # Whether a node without a fault needs `repair` as well, to be written in the given opset.
    respells: Callable[[ir.Node, int], object] = lambda node, opset: False

    def find(self, subject: Subject, tensorrt: TensorRT) -> Fault | None:
        faults = self.possible(op_of(subject), tensorrt)
        present = types_of(subject) if faults else set()
        return next((fault for fault in faults if fault.fits(subject, present)), None)

    def possible(self, op: str, tensorrt: TensorRT) -> list[Fault]:
        return [fault for fault in self._by_op.get(op, self._by_op[ANY]) if fault.affects(tensorrt)]

    @cached_property
    def _by_op(self) -> dict[str, list[Fault]]:
        named = [(fault, fault.ops.split()) for fault in self.faults]
        return {
            op: [fault for fault, ops in named if op in ops or (fault.ops == ANY and op != PORT)]
            for op in {ANY, PORT}.union(*(ops for _, ops in named))
        }


def missing(ops: str) -> list[Fault]:
    """For each operator, the fault of the versions that have no importer for it."""
    return [Fault(op, "no importer for {op}", until=OPERATOR_SINCE.get(op), message="missing") for op in ops.split()]


def types_of(subject: Subject) -> set[ir.DataType]:
    """A sequence or an optional counts as UNDEFINED."""
    values = (*subject.inputs, *subject.outputs) if isinstance(subject, ir.Node) else (subject,)
    kinds = [value.type for value in values if value is not None]
    return {kind.dtype if type(kind) is ir.TensorType else ir.DataType.UNDEFINED for kind in kinds if kind is not None}


def op_of(subject: Subject) -> str:
    """TensorRT's parser goes by the operator's name, whatever its domain."""
    return subject.op_type if isinstance(subject, ir.Node) else PORT
