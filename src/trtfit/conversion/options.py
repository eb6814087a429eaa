"""What the user asked of `convert`, checked before any work is done. Each group goes only where it is used."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..consumers import Consumer
from ..core.bundle.manifest import PRECISIONS, Batch, Manifest
from ..core.errors import BadInput
from ..detector import MAX_BATCH
from ..sources.hints import Hints
from ..targets import Target
from .command import Command


def batch_range(sizes: Sequence[int]) -> Batch:
    if not 1 <= sizes[0] <= sizes[1] <= sizes[2] <= MAX_BATCH:
        raise BadInput(f"--batch takes N or MIN:OPT:MAX, in rising order and from 1 to {MAX_BATCH}.")
    return Batch(*sizes)


@dataclass(frozen=True)
class Source:
    """The model, and how it is to be read."""

    model: Path
    hints: Hints
    labels: Path | None
    score_threshold: float | None
    iou_threshold: float | None
    trust: bool = False

    def __post_init__(self) -> None:
        for flag, value in (("--score-threshold", self.score_threshold), ("--iou-threshold", self.iou_threshold)):
            if value is not None and not 0 <= value < 1:
                raise BadInput(f"{flag} is {value}; give a number from 0 to under 1.")


@dataclass(frozen=True)
class Destination:
    """What the graphs are written for."""

    target: Target
    consumer: Consumer | None
    nms: str | None
    batch: Batch | None


@dataclass(frozen=True)
class Precision:
    name: str
    max_loss: float
    images: Path | None  # to calibrate INT8 with

    def __post_init__(self) -> None:
        if self.name not in PRECISIONS:
            raise BadInput(f"--precision is {self.name!r}; choose from {', '.join(PRECISIONS)}.")
        if not 0 <= self.max_loss <= 100:
            raise BadInput(f"--max-loss is {self.max_loss}; give a percentage from 0 to 100.")


@dataclass(frozen=True)
class Evidence:
    """What the result is verified on, besides the built-in picture."""

    images: Path | None
    expect: Path | None

    def __post_init__(self) -> None:
        if self.expect and not self.images:
            raise BadInput("--expect needs the pictures that its detections are for. Give their folder with --images.")


@dataclass(frozen=True)
class Options:
    source: Source
    destination: Destination
    precision: Precision
    evidence: Evidence
    command: Command

    @property
    def inputs(self) -> list[Path]:
        source, head = self.source, self.source.hints.head
        given = [source.model, self.evidence.images, source.labels, source.hints.weights, self.evidence.expect]
        if head is not None:
            from ..sources.heads import head_path  # a reader is imported only where it is needed

            given.append(head_path(head))
        return [Path(path) for path in given if path is not None]

    def manifest(self, family: str) -> Manifest:
        """What a manifest records of the request."""
        target, model = self.destination.target, self.source.model
        return Manifest(
            target.name,
            target.version,
            model.name,
            family,
            variants=(),
            precision=self.precision.name,
            board=target.board and target.board.name,
            nms=self.destination.nms,
            source_path=str(model),
            arguments=self.command.arguments,
        )


def detector_flags(source: Source, destination: Destination, precision: Precision) -> tuple[str, ...]:
    """Those given that a model with raw outputs has no use for."""
    in_graph = precision.name == "int8" or (precision.name == "fp16" and destination.target.tensorrt.strongly_typed)
    given = {
        "--for": destination.consumer,
        "--nms": None if destination.nms == "none" else destination.nms,
        "--labels": source.labels,
        "--score-threshold": source.score_threshold,
        "--iou-threshold": source.iou_threshold,
        "--precision": in_graph or None,
    }
    return tuple(flag for flag, value in given.items() if value is not None)
