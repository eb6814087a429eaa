"""Targets by name: a JetPack or a TensorRT version, and perhaps a board."""

import re
from dataclasses import dataclass, replace

from ..core.errors import BadInput
from ..core.facts.jetson import BOARDS, JETPACKS, Board, JetPack, Version, dotted
from .tensorrt import LINES, RTX, TensorRT


@dataclass(frozen=True)
class Target:
    name: str
    tensorrt: TensorRT
    jetpack: JetPack | None = None
    board: Board | None = None

    @property
    def version(self) -> str:
        """As the manifest records it."""
        return "rtx" if self.tensorrt.rtx else dotted(self.tensorrt.version)

    def __str__(self) -> str:
        library = "TensorRT-RTX" if self.tensorrt.rtx else f"TensorRT {self.version}"
        return f"{self.name} ({library}{', ' + self.board.title if self.board else ''})"


def _line(version: Version) -> TensorRT:
    """The newest known line that is not newer than `version`."""
    return [line for line in LINES if line.version <= version][-1]


TARGETS = (
    *(Target(jetpack.target, _line(jetpack.tensorrt), jetpack) for jetpack in JETPACKS),
    *(Target("trt-11" if line is LINES[-1] else f"trt-{dotted(line.version)}", line) for line in LINES),
    Target("rtx", RTX),
)


def find(name: str, board: str | None = None) -> Target:
    """The target called `name`. Patch releases (`jetpack-4.6.4`, `trt-8.5.2`) are those of their line."""
    target = _by_name(name.strip().lower())
    if target is None:
        raise BadInput(
            f"unknown target {name!r}. Targets run from jetpack-4.4 to {JETPACKS[-1].target} and from trt-7.1 to "
            "trt-11, and there is rtx; `trtfit targets` lists them."
        )
    return target if board is None else _on_board(target, board)


def _by_name(name: str) -> Target | None:
    if name == "rtx":
        return TARGETS[-1]
    match = re.fullmatch(r"(jetpack|trt)-([0-9]{1,2}(?:\.[0-9]{1,3}){0,3})", name)
    if match is None:
        return None
    version = (*map(int, match[2].split(".")), 0, 0)[:3]
    if match[1] == "trt":
        known = LINES[0].version <= version and version[0] <= LINES[-1].version[0]
        return Target(name, _line(version)) if known else None
    for jetpack in JETPACKS:
        first = (*jetpack.version, 0)[:3]
        if first <= version <= (*first[:2], first[2] + jetpack.patches):
            return Target(name, _line(jetpack.tensorrt), jetpack)
    return None


def _on_board(target: Target, name: str) -> Target:
    board = next((board for board in BOARDS if board.name == name.strip().lower()), None)
    if board is None:
        raise BadInput(f"unknown board {name!r}. Choose one of: {', '.join(board.name for board in BOARDS)}.")
    fitting = [jetpack for jetpack in JETPACKS if board.first_jetpack <= jetpack.version <= board.last_jetpack]
    if target.jetpack:
        fits = target.jetpack in fitting
    else:
        fits = not target.tensorrt.rtx and fitting[0].tensorrt <= target.tensorrt.version <= fitting[-1].tensorrt
    if not fits:
        raise BadInput(
            f"{target.name} does not run on a {board.title}. Choose a target from {fitting[0].target} to "
            f"{fitting[-1].target}; `trtfit doctor` on the board names it."
        )
    return replace(target, board=board)
