"""The board's commands, and the dispatcher that the PC's command line shares.

A command is a module with `add_arguments(parser)` and `main(args) -> int`. Only the chosen one is imported.
"""

import argparse
import importlib
import os
import re
import sys
from typing import NamedTuple, NoReturn, Optional, Sequence

from ...core import __version__
from ...core.console import note
from ...core.errors import BadInput, Refused, TrtfitError, in_words


class Command(NamedTuple):
    name: str
    summary: str
    package: str


COMMANDS = (
    Command("build", "build a bundle's TensorRT engine on this machine, and prove it", __name__),
    Command("run", "detect objects in pictures", __name__),
    Command("bench", "measure latency, throughput and memory", __name__),
    Command("engines", "list a bundle's engines, and remove the stale ones", __name__),
    Command("explain", "find the root cause in a failed build's log", __name__),
    Command("doctor", "examine this machine's TensorRT set-up", __name__),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It quotes the words at fault, among which may be a camera's address with its password."""
        super().error(re.sub(r"\w+://.*", "...", message, flags=re.S))


def dispatch(program: str, commands: Sequence[Command], argv: Optional[Sequence[str]] = None) -> int:
    """Runs the command that `argv` names, and turns every expected failure into one message and an exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog=program, description="Object detectors on TensorRT, verified.")
    parser.add_argument("--version", action="version", version="trtfit " + __version__)
    choices = parser.add_subparsers(metavar="COMMAND")
    for command in commands:
        own = choices.add_parser(command.name, help=command.summary, description=command.summary, allow_abbrev=False)
        if words[:1] == [command.name]:
            module = importlib.import_module(command.package + "." + command.name)
            module.add_arguments(own)
            own.set_defaults(main=module.main)
    args = parser.parse_args(words)
    if "main" not in args:
        parser.print_help(sys.stderr)
        return BadInput.exit_code
    try:
        return int(args.main(args))
    except TrtfitError as error:
        doctor = "`{} doctor`".format("python3 " + program if program.endswith(".pyz") else program)
        note("error: {}".format(error).replace("`trtfit doctor`", doctor))  # a board has no such command
        return error.exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains again
        return 141
    except OSError as error:
        note("error: " + in_words(error))
        return BadInput.exit_code
    except MemoryError:
        note("error: this machine ran out of memory. Close other programs, or use a smaller batch or size.")
        return Refused.exit_code
    except KeyboardInterrupt:
        note("interrupted")
        return 130
