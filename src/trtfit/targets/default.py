"""The target to use when the user may not have named one."""

from ..board.device.own_target import this_target
from ..core.console import note
from ..core.facts.jetson import BOARDS, JETPACKS
from . import Target, find


def choose(name: str | None, board: str | None = None) -> Target:
    """The named target; else the named board's oldest; else this machine's; else the strictest."""
    if name is not None:
        return find(name, board)
    if board is not None:
        first = next((known.first_jetpack for known in BOARDS if known.name == board.strip().lower()), ())
        target = find(next(jetpack.target for jetpack in JETPACKS if jetpack.version >= first), board)
        note(f"No --target given: taking that board's oldest JetPack, {target}.")
        return target
    here = this_target()
    if here is not None:
        return find(*here)
    target = find("trt-7.1")
    note(f"No --target given and no TensorRT on this machine: taking the strictest, {target}.")
    return target
