"""The `--target` and `--board` that this machine's bundles need."""

from typing import Optional, Tuple

from ...core.errors import Refused
from ...core.facts.jetson import JETPACKS
from . import adapter
from .machine import Jetson, jetson


def stock_target(found: Optional[Jetson]) -> Optional[Tuple[str, Optional[str]]]:
    """A Jetson has its JetPack's TensorRT even where this Python, in a virtual environment, cannot see it."""
    if found is None or found.jetpack is None:
        return None
    board, jetpack = found.board, found.jetpack
    return (
        jetpack.target,
        board.name if board and board.first_jetpack <= jetpack.version <= board.last_jetpack else None,
    )


def target_for(library: adapter.Library, found: Optional[Jetson]) -> Tuple[str, Optional[str]]:
    """The library decides, since users upgrade TensorRT inside a JetPack."""
    if found is None or library.rtx:
        return library.target, None
    board, stock = found.board, stock_target(found)
    if stock and found.jetpack and found.jetpack.tensorrt == library.line:
        return stock
    lines = [pack.tensorrt for pack in JETPACKS if board and board.first_jetpack <= pack.version <= board.last_jetpack]
    return library.target, board.name if board and lines[0] <= library.line <= lines[-1] else None


def this_target() -> Optional[Tuple[str, Optional[str]]]:
    """The names of this machine's target and board; None without TensorRT."""
    found = jetson()
    try:
        return target_for(adapter.describe(adapter.import_tensorrt()), found)
    except Refused:
        return stock_target(found)
