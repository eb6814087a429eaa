"""`check`: what a target would make of a model as it is, and what `convert` would make of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from .. import sources
from ..core.errors import BadInput
from ..graph import files
from ..graph.inlining import inlined
from ..rules import Finding, Kind, preparing
from ..rules.checking import survey
from ..sources.hints import Hints
from ..sources.lifted import Unknown
from ..targets import Target
from .forecast import Forecast, Forecaster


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


def examine(path: Path, targets: Sequence[Target], hints: Hints | None = None) -> list[Report]:
    """`hints` are those that `convert` would be given."""
    model = _read(path)
    lines = {target.tensorrt: target for target in targets}
    findings = {line: survey(model, line) for line in lines}
    forecaster = Forecaster(model, hints or Hints())
    by_line = {line: (found, forecaster.on(lines[line], found)) for line, found in findings.items()}
    return [Report(target, *by_line[target.tensorrt]) for target in targets]


def _read(path: Path) -> ir.Model:
    kind = sources.kind(path)
    if kind == "darknet":
        raise BadInput(
            f"{path} is a Darknet model, which no TensorRT reads, so there is no graph to check. `trtfit convert` "
            "writes one for your target."
        )
    if kind == "checkpoint":
        from ..sources.checkpoint import untrusted

        raise untrusted(path)
    proto = None
    if kind == "tensorflow":
        from ..sources import tensorflow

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
