"""Finds the other half of a Darknet model, and checks that the two belong together."""

from collections.abc import Callable
from pathlib import Path

from ...core.console import note
from ...core.errors import BadInput, TrtfitError
from .. import recognise
from ..hints import Hints
from .cfg import read_cfg
from .network import Network
from .weights import WeightsFile

_MAX_CANDIDATES = 50


def read_pair(path: Path, hints: Hints) -> tuple[Network, WeightsFile]:
    """`path` is the cfg or the weights."""
    if recognise.darknet_part(path) == "cfg":
        network = Network(read_cfg(path), hints.size)
        file = WeightsFile(_other(path, "weights", hints, lambda it: WeightsFile(it).count == network.weight_count))
    else:
        file = WeightsFile(path)
        network = Network(read_cfg(_other(path, "cfg", hints, lambda it: _count(it) == file.count)), hints.size)
    if file.count != network.weight_count:
        cause = "is cut off, or is for another cfg" if file.count < network.weight_count else "is for another cfg"
        raise BadInput(
            f"{file.path} holds {file.count:,} weights, but {network.cfg.net.path} needs {network.weight_count:,}. "
            f"The file {cause}: check classes= and filters=, or name the right file with --weights."
        )
    return network, file


def _other(path: Path, part: str, hints: Hints, fits: Callable[[Path], bool]) -> Path:
    """The named file; else the one beside `path` with its name; else the only one, or the only one that fits."""
    if hints.weights is not None:
        return _checked(Path(hints.weights), part)
    beside = sorted(file for file in path.parent.iterdir() if file.suffix.lower() == f".{part}" and file.name[0] != ".")
    for file in beside:
        if file.stem.lower() == path.stem.lower():
            return _checked(file, part)
    usable = [file for file in beside[:_MAX_CANDIDATES] if file.is_file() and recognise.darknet_part(file) == part]
    found = beside if len(beside) == 1 else [file for file in usable if fits(file)]
    if len(found) == 1:
        note(f"Taking {found[0]}, which lies beside {path.name}.")
        return _checked(found[0], part)
    names = ", ".join(file.name for file in (found or beside)[:10])
    problem = f"several fit ({names})" if found else f"none fits ({names})" if beside else "there is none"
    raise BadInput(f"{path} needs its .{part} file, and beside it {problem}. Name that file with --weights.")


def _checked(path: Path, part: str) -> Path:
    actual = None if path.is_dir() else recognise.darknet_part(path)
    if actual is None:
        recognise.refuse_foreign(path)
    if actual != part:
        raise BadInput(f"{path} is not a Darknet .{part} file. Name the right one with --weights.")
    return path


def _count(cfg_path: Path) -> int | None:
    try:
        return Network(read_cfg(cfg_path), None).weight_count
    except TrtfitError:
        return None
