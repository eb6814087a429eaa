"""The user's own `convert` command, which advice repeats with as few changes as it can."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.bundle.convert_command import command_line


@dataclass(frozen=True)
class Command:
    model: Path
    output: Path
    arguments: tuple[str, ...]  # the flags that were given, as words of the command line
    detector_flags: tuple[str, ...]  # those of them that a model with raw outputs has no use for

    def changed(self, *flags: str, without: Sequence[str] = ()) -> str:
        return command_line(str(self.model), str(self.output), [*self.arguments, *flags], without)

    def for_heads(self, heads: Sequence[str]) -> str:
        """An indented line for each, after a line break."""
        return "".join(f"\n  {self.for_head(head)}" for head in heads)

    def for_head(self, head: str, *flags: str) -> str:
        """Without the user's flags that this head would refuse."""
        from ..sources.heads.families import FAMILIES  # a reader is imported only for its own kind of file

        family = next((family for family in FAMILIES if family.name == head), None)
        if family is None:
            return self.changed("--head", head, *flags, without=[*self.detector_flags, "--expect"])
        needs_nms = family.conventions.iou_threshold is not None
        return self.changed(
            "--head", head, *flags, without=() if needs_nms else ("--iou-threshold", "--class-agnostic")
        )
