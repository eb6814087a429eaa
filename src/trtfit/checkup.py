"""`check`: what a target would make of a model as it is, and what `convert` would make of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
import onnx_ir as ir

from . import sources
from .board.errors import BadInput, TrtfitError
from .board.operators import is_plugin
from .graph import files
from .graph.fold import fold
from .graph.inlining import inlined
from .rules import Finding, Kind, preparing, repairing, sizing
from .rules.checking import survey
from .sources.hints import Hints
from .sources.lifted import Lifted, Unknown
from .sources.object_detection_api.family import family
from .targets import Target
from .targets.tensorrt import TensorRT

_TRIAL_SIZE = (640, 640)  # for a model that leaves its size to the user; every usual stride divides it
_ALWAYS_GONE = frozenset({"int64", "double", "dynamic-shape"})  # the rules whose warnings `convert` always ends


@dataclass(frozen=True)
class Forecast:
    """What `convert` would do."""

    converts: bool | None  # None where that cannot be told
    text: str = ""  # how it goes about it, or why it refuses
    failing: frozenset[str] = frozenset()  # rules, by name
    approximate: frozenset[str] = frozenset()
    repaired: frozenset[str] | None = None  # None where it lifts the detector, and no trial was made
    needs_size: bool = False

    def repair(self, finding: Finding) -> str:
        """One of "exact", "approximate", "no" and "unknown"."""
        if finding.rule in self.failing or (self.converts is False and not self.failing):
            return "no"
        if self.converts is None:
            return "unknown"
        if finding.rule in self.approximate:
            return "approximate"
        untouched = self.repaired is not None and finding.rule not in self.repaired and not finding.blocks
        return "no" if untouched else "exact"


@dataclass(frozen=True)
class Report:
    target: Target
    findings: list[Finding]
    forecast: Forecast

    @property
    def verdict(self) -> str:
        if any(finding.blocks for finding in self.findings):
            return "blocked"
        return "unknown" if any(finding.kind is Kind.UNKNOWN for finding in self.findings) else "passes"


def examine(path: Path, targets: Sequence[Target]) -> list[Report]:
    patient = _Patient(_read(path))
    by_line = {line: patient.on(line) for line in dict.fromkeys(target.tensorrt for target in targets)}
    return [Report(target, *by_line[target.tensorrt]) for target in targets]


def _read(path: Path) -> ir.Model:
    kind = sources.kind(path)
    if kind == "darknet":
        raise BadInput(
            f"{path} is a Darknet model, which no TensorRT reads, so there is no graph to check. `trtfit convert` "
            "writes one for your target."
        )
    proto = None
    if kind == "tensorflow":
        from .sources import tensorflow

        source = tensorflow.read(path, Hints(), lambda model, hints: Unknown(model, "it is only being checked"))
        assert isinstance(source, Unknown)
        model = source.model
    else:
        model = files.load(path)
        if not model.functions:  # reading it again is quicker than serialising it
            proto = onnx.load(path, format="protobuf", load_external_data=False)
    model = inlined(model)
    preparing.infer_shapes(model, proto)
    return model


class _Patient:
    def __init__(self, model: ir.Model) -> None:
        self._model = model

    def on(self, tensorrt: TensorRT) -> tuple[list[Finding], Forecast]:
        findings = survey(self._model, tensorrt)
        if self._family == "SSD":
            return findings, Forecast(True, _lifting("TensorFlow SSD"))
        if self._family is not None:
            return findings, Forecast(False, f"it does not lift a {self._family} from the Object Detection API.")
        if _has_plugins(self._model):
            return findings, Forecast(False, "it cannot run a plugin to verify it. Give it the export without plugins.")
        try:
            return findings, self._trial(tensorrt, findings)
        except TrtfitError as error:  # with an open size, that may be the fault of the size that was tried
            return findings, Forecast(None if sizing.needs_size(self._model) else False, str(error))

    def _trial(self, tensorrt: TensorRT, findings: list[Finding]) -> Forecast:
        """Repairs a copy, without verifying it."""
        needs_size = sizing.needs_size(self._model)
        shapes = sizing.input_shapes(self._model, _TRIAL_SIZE)
        if all(finding.kind is Kind.WARNING for finding in findings):  # nothing that could fail, so spare the time
            return Forecast(True, approximate=frozenset({"double"}), repaired=_ALWAYS_GONE, needs_size=needs_size)
        trial = fold(self._model, shapes)
        outcome = repairing.attempt(trial, tensorrt)
        if outcome.failures and self._lifted is not None:
            return Forecast(True, _lifting(self._lifted.detector.family), needs_size=needs_size)
        left = {finding.rule for finding in survey(trial, tensorrt)}
        return Forecast(
            not outcome.failures,
            "\n".join(repairing.explain(outcome.failures, tensorrt)) if outcome.failures else "",
            frozenset(failure.rule for failure in outcome.failures),
            frozenset(repair.rule for repair in outcome.repairs if not repair.exact),
            frozenset({finding.rule for finding in findings} - left),
            needs_size,
        )

    @cached_property
    def _family(self) -> str | None:
        return family(self._model)

    @cached_property
    def _lifted(self) -> Lifted | None:
        """Slow, so it is only asked where the whole graph cannot be repaired: the fault may lie outside the network."""
        if not any(node.op_type == "Conv" for node in self._model.graph):
            return None
        try:
            source = sources.lift_onnx(self._model, Hints(_TRIAL_SIZE if sizing.needs_size(self._model) else None))
        except TrtfitError:
            return None
        return source if isinstance(source, Lifted) else None


def _has_plugins(model: ir.Model) -> bool:
    return any(is_plugin(node.op_type) for node in model.graph.all_nodes())


def _lifting(name: str) -> str:
    return f"it drops this {name}'s pre- and post-processing, writes both anew, and repairs the network between."
