"""What the user asked of `convert`, checked before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..consumers import Consumer
from ..core.bundle.convert_command import command_line
from ..core.bundle.manifest import PRECISIONS, Batch, Manifest
from ..core.errors import BadInput
from ..detector import MAX_BATCH
from ..sources.hints import Hints
from ..targets import Target


def batch_range(sizes: Sequence[int]) -> Batch:
    if not 1 <= sizes[0] <= sizes[1] <= sizes[2] <= MAX_BATCH:
        raise BadInput(f"--batch takes N or MIN:OPT:MAX, in rising order and from 1 to {MAX_BATCH}.")
    return Batch(*sizes)


@dataclass(frozen=True)
class Options:
    model: Path
    target: Target
    hints: Hints
    consumer: Consumer | None
    nms: str | None
    images: Path | None
    labels: Path | None
    batch: Batch | None
    precision: str
    max_loss: float
    score_threshold: float | None
    iou_threshold: float | None
    expect: Path | None
    output: Path
    arguments: tuple[str, ...]  # the flags that were given, as words of the command line

    def __post_init__(self) -> None:
        for path in self.inputs:
            if not path.exists():
                raise BadInput(f"{path} does not exist.")
        if self.expect and not self.images:
            raise BadInput("--expect needs the pictures that its detections are for. Give their folder with --images.")
        for flag, value in (("--score-threshold", self.score_threshold), ("--iou-threshold", self.iou_threshold)):
            if value is not None and not 0 <= value < 1:
                raise BadInput(f"{flag} is {value}; give a number from 0 to under 1.")
        if self.precision not in PRECISIONS:
            raise BadInput(f"--precision is {self.precision!r}; choose from {', '.join(PRECISIONS)}.")
        if not 0 <= self.max_loss <= 100:
            raise BadInput(f"--max-loss is {self.max_loss}; give a percentage from 0 to 100.")

    def manifest(self, family: str) -> Manifest:
        """What a manifest records of the request."""
        target, board = self.target, self.target.board and self.target.board.name
        manifest = Manifest(target.name, target.version, self.model.name, family, (), self.precision, board, self.nms)
        return manifest._replace(source_path=str(self.model), arguments=self.arguments)

    def command(self, *flags: str, without: Sequence[str] = ()) -> str:
        """The user's own command, with these flags changed."""
        return command_line(str(self.model), str(self.output), [*self.arguments, *flags], without)

    def head_commands(self, heads: Sequence[str]) -> str:
        """An indented line for each, after a line break."""
        return "".join(f"\n  {self.command_for_head(head)}" for head in heads)

    def command_for_head(self, head: str, *flags: str) -> str:
        """Without the user's flags that this head would refuse."""
        from ..sources.heads.choice import FAMILIES  # a reader is imported only for its own kind of file

        family = next((family for family in FAMILIES if family.name == head), None)
        if family is None:
            return self.command("--head", head, *flags, without=[*self.detector_flags, "--expect"])
        needs_nms = family.conventions.iou_threshold is not None
        return self.command(
            "--head", head, *flags, without=() if needs_nms else ("--iou-threshold", "--class-agnostic")
        )

    @property
    def detector_flags(self) -> list[str]:
        """Those given that a model with raw outputs has no use for."""
        in_graph = self.precision == "int8" or (self.precision == "fp16" and self.target.tensorrt.strongly_typed)
        given = {
            "--for": self.consumer,
            "--nms": None if self.nms == "none" else self.nms,
            "--labels": self.labels,
            "--score-threshold": self.score_threshold,
            "--iou-threshold": self.iou_threshold,
            "--precision": in_graph or None,
        }
        return [flag for flag, value in given.items() if value is not None]

    @property
    def inputs(self) -> list[Path]:
        given = (self.model, self.images, self.labels, self.hints.weights, self.expect)
        return [Path(path) for path in given if path is not None]
