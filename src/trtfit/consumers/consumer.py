"""What every consumer defines."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import jinja2
import onnx_ir as ir

from ..core.bundle.manifest import Batch, Manifest
from ..core.errors import BadInput, Refused
from ..core.spec import InputSpec
from ..detector import Detector
from ..graph.builder import Builder
from ..lower.nms.stage import Detections, Task
from ..targets import Target

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


class Output(NamedTuple):
    value: ir.Value
    name: str
    shape: tuple[int | str, ...]
    role: str
    layout: str = ""
    units: str = ""
    dtype: ir.DataType = ir.DataType.FLOAT


class Consumer(ABC):
    """Another program's contract. Labels never go into a command, and into a template only once quoted."""

    name: str
    input_name = "picture"
    input_units = "0..255"  # one of `consumer_tensors.UNITS`
    forms: tuple[str, ...] = ("efficient", "batched", "plain")  # the NMS forms that it can run
    precision = "fp32"  # unless the user says otherwise
    max_detections: int | None = None

    def check(self, target: Target) -> None:
        if target.tensorrt.rtx:
            raise BadInput(f"{self.name} does not use TensorRT-RTX. Give the JetPack or TensorRT that it runs on.")

    def runs_on(self, target: Target) -> Target:
        """What its graph must suit, on a machine that has `target`."""
        return target

    def batch(self, asked: Batch | None) -> Batch:
        if asked not in (None, Batch()):
            raise BadInput(f"{self.name} runs one picture at a time. Leave --batch out.")
        return Batch()

    @abstractmethod
    def outputs(self, build: Builder, found: Detections, task: Task, detector: Detector) -> list[Output]:
        """The tensors that it reads, from the NMS stage's."""

    def outputs_without_nms(self, build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> list[Output]:
        """For a consumer whose `forms` hold "none"."""
        raise NotImplementedError

    @abstractmethod
    def files(self, manifest: Manifest, target: Target) -> dict[str, str]:
        """Its labels and configuration, by path inside the bundle."""

    @abstractmethod
    def commands(self, manifest: Manifest, target: Target) -> list[str]:
        """How to start it, from inside the bundle's folder."""

    def engine(self, batch: Batch, precision: str) -> str | None:
        """Where inside the bundle it looks for an engine; None if it builds its own."""
        return None

    @abstractmethod
    def shortfalls(self, spec: InputSpec, target: Target) -> list[str]:
        """Where it cannot do what the model was trained with."""

    def label_lines(self, manifest: Manifest, forbidden: str = "") -> tuple[str, ...]:
        """The labels, if each fits on a line of this consumer's label file."""
        assert manifest.classes
        for label in manifest.classes.names:
            bad = next((letter for letter in label if letter in forbidden + "\r\n\0"), None)
            if bad or not 0 < len(label.encode()) <= 500:
                reason = f"holds {bad!r}" if bad else "is empty or over 500 bytes long"
                raise Refused(
                    f"the label {label[:60]!r} {reason}, which {self.name}'s label file cannot carry. Rename it in "
                    "the file given with --labels."
                )
        return manifest.classes.names


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def resizing_shortfall(name: str, spec: InputSpec, interpolation: str, sampling: str) -> list[str]:
    if (spec.interpolation, spec.sampling, spec.antialias) == (interpolation, sampling, False):
        return []
    return [
        f"{name} resizes by {interpolation} ({sampling}), and the model was made for {spec.interpolation} "
        f"({'antialiased' if spec.antialias else spec.sampling}): scores and edges will differ a little"
    ]


def as_float(build: Builder, value: ir.Value) -> ir.Value:
    return value if value.dtype == ir.DataType.FLOAT else build.op("Cast", value, to=ir.DataType.FLOAT)
