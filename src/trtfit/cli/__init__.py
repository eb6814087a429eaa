"""The `trtfit` command: the PC's own commands, then the board's."""

from collections.abc import Sequence

from ..board import commands

_COMMANDS = (
    commands.Command("demo", "convert, verify and run a sample model", __name__),
    commands.Command("deploy", "convert a model for each board, and build and prove it there, over SSH", __name__),
    commands.Command("check", "list all that a TensorRT version would refuse or misread in a model", __name__),
    commands.Command("convert", "turn a model into a verified bundle for one target", __name__),
    commands.Command("eval", "score a bundle on a COCO data set, beside its original", __name__),
    commands.Command("heads", "list the built-in heads, or print one as a head file", __name__),
    commands.Command("targets", "list the JetPacks, TensorRT versions and boards", __name__),
)


def main(argv: Sequence[str] | None = None) -> int:
    return commands.dispatch("trtfit", _COMMANDS + commands.COMMANDS, argv)
