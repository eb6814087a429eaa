"""What `check` says of a model, beside what a TensorRT's record says of it."""

from typing import NamedTuple

import onnx_ir as ir

import trtfit
from trtfit import rules
from trtfit.graph.evaluate import CannotRun

STEPS = ("parses", "shaped", "builds", "computes")


class Verdict(NamedTuple):
    said: str  # passes, unknown or blocked
    rules: tuple[str, ...]


def verdict(test, target):
    findings = rules.check(test.model, target)
    blocking = tuple(sorted({finding.rule for finding in findings if finding.blocks}))
    unknown = any(finding.kind is rules.Kind.UNKNOWN for finding in findings)
    return Verdict("blocked" if blocking else "unknown" if unknown else "passes", blocking)


def repaired(test, target):
    """None where `convert` would refuse."""
    try:
        return test._replace(proto=ir.to_proto(test.repaired(target)))
    except (trtfit.TrtfitError, CannotRun):
        return None


def works(facts):
    """As far as was found out: what parses, and was not seen to fail later, counts as working."""
    return all(facts.get(step, True) for step in STEPS)
