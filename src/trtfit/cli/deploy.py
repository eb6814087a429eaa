"""`trtfit deploy`."""

import argparse
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..board.building.request import Request
from ..board.commands.signals import ending_tidily
from ..core.bundle import MANIFEST
from ..core.bundle.convert_command import as_flags
from ..core.console import say
from ..core.errors import BadInput, Refused
from ..deployment import deploy
from ..deployment.machine import Kind, Machine
from ..deployment.parcel import Parcel, pack
from ..deployment.ssh import Route
from . import convert
from .summary import print_summary
from .table import print_table

_OUTPUT = Path("trtfit-bundles")
_OWN = ("main", "boards", "to", "ssh_config", "python")
_HELP = {
    "model": "what `trtfit convert` takes, or a bundle",
    "output": f"the folder on this PC for the bundles, one for each kind of board (default: {_OUTPUT})",
    "target": "default: each board's own",
    "board": "default: each board's own, unless --target is given",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    convert.add_arguments(parser)
    for action in parser._actions:  # argparse has no public way to change an argument
        action.help = _HELP.get(action.dest, action.help)
        if action.dest == "output":
            action.required, action.metavar = False, "DIR"
    parser.add_argument("boards", metavar="USER@BOARD", nargs="+", help="as for ssh")
    add = parser.add_argument_group("reaching the boards").add_argument
    add("--to", metavar="DIR", help="the bundle's folder there (default: MODEL-bundle, in the home folder)")
    add("--python", metavar="PATH", default="python3", help="the Python there that has TensorRT (default: python3)")
    add("--ssh-config", metavar="FILE", type=Path, help="in place of ~/.ssh/config")


@ending_tidily()
def main(args: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(args).items() if value is not None and name not in _OWN}
    model = given.pop("model")
    if not model.exists():
        raise BadInput(f"{model} does not exist. Name the model or the bundle first, and then the boards.")
    if args.to == "":
        raise BadInput("--to is empty. Name a folder on the board.")
    parcel_for: Callable[[Kind], Parcel]
    named = Path(os.path.abspath(model))
    if (model / MANIFEST).exists():
        name, request, parcel = named.name, _request(given), pack(model)
        parcel_for = lambda _: parcel  # noqa: E731
    else:
        name, request = re.sub(r"[^\w.-]", "_", named.stem.removesuffix(".tar")) + "-bundle", Request()
        parcel_for = _converter(model, name, given)
    boards = deploy(args.boards, Route(args.ssh_config, args.python), parcel_for, args.to or f"~/{name}", request)
    _print_outcome(boards)
    return max(
        board.failure.exit_code if board.failure else 0 if board.proved else Refused.exit_code for board in boards
    )


def _request(given: dict[str, Any]) -> Request:
    """A bundle has been converted already, so it takes only the flags that `build` has too."""
    precision, nms, batch = (given.pop(name, None) for name in ("precision", "nms", "batch"))
    convert.add_arguments(parser := argparse.ArgumentParser())
    others = as_flags({name: value for name, value in given.items() if value != parser.get_default(name)})
    if others or (batch and batch[0] != batch[2]):
        flag = others[0] if others else "--batch MIN:OPT:MAX"
        raise BadInput(f"{flag} is for converting, and this is a bundle. Give the model, or leave that out.")
    request = Request(precision, nms, batch and batch[2])
    request.validate()
    return request


def _converter(model: Path, name: str, given: dict[str, Any]) -> Callable[[Kind], Parcel]:
    output, target, board = given.pop("output", _OUTPUT), given.pop("target", None), given.pop("board", None)

    @functools.cache
    def converted(kind: Kind) -> Parcel:
        from ..conversion import convert
        from ..deployment.steady import keeping_equal_graphs

        folder = output / "-".join(filter(None, kind)) / name
        with keeping_equal_graphs(folder):
            convert(model, folder, target=kind.target, board=kind.board, **given)
        parcel = pack(folder)
        without_next_steps = parcel.bundle.manifest._replace(commands=())
        print_summary(parcel.bundle._replace(manifest=without_next_steps), next_steps=False)
        return parcel

    return lambda own: converted(Kind(target, board) if target else Kind(own.target, board or own.board))


def _print_outcome(boards: list[Machine]) -> None:
    say()
    print_table([("board", "target", "precision", "engine", "frames/s", "to run it there"), *map(_row, boards)])
    for commands in dict.fromkeys(board.parcel.bundle.manifest.commands for board in boards if board.installed):
        steps = [f"\n  {command}" for command in commands if not command.startswith("python3 trtfit.pyz build")]
        if steps:
            say("\nThen, in that folder:" + "".join(steps))


def _row(board: Machine) -> tuple[str, ...]:
    target = " ".join(filter(None, board.kind or ("-",)))
    if board.failure:
        return board.name, target, "-", "failed", "-", ""
    speed = "-" if board.result["fps"] is None else f"{board.result['fps']:.1f}"
    state = "proved" if board.proved else "NOT PROVED"
    command = board.command if board.installed else "not installed"
    return board.name, target, board.result["precision"].upper(), state, speed, command
