"""The output folder: a bundle appears whole or not at all, and nothing but an untouched bundle is ever replaced."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.bundle import ENGINES, MANIFEST
from ..core.errors import BadInput
from .ownership import users_work
from .scratch import NEW, OLD, clear_abandoned, is_leftover, restore, scratch_in


def prepare_output(output: Path, inputs: Iterable[Path]) -> None:
    """Clears what killed runs left there, and refuses an output that cannot be written without loss."""
    place = Path(os.path.realpath(output))
    nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise BadInput(f"{output if nearest == place else nearest} is a file, and a bundle is a folder. Change -o.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"{nearest} cannot be written to. Give -o a folder of your own.")
    for folder in (place.parent, place):
        clear_abandoned(folder)
    for path in inputs:
        if path.resolve().is_relative_to(place):
            raise BadInput(
                f"{path} lies inside the output folder. Give -o a new folder, such as {output / 'bundle'}"
                if not (place / MANIFEST).exists()
                else f"{path} lies inside the bundle that would be replaced. Move it out, or give a new folder to -o."
            )
    _refuse_loss(output)


@contextlib.contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `output` if the block ends well. Its parent is scratch space."""
    place = output.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    in_place = _must_stay(place)
    with scratch_in(place if in_place else place.parent) as scratch:
        yield scratch / NEW
        _refuse_loss(output)  # again: converting takes a while
        (_refill if in_place else _swap)(place, scratch)


def _refuse_loss(output: Path) -> None:
    found = list(users_work(output)) if output.is_dir() else []
    if not found:
        return
    (name, matter), others = found[0], [name for name, _ in found[1:]]
    if not (output / "trtfit.pyz").exists():
        raise BadInput(
            f"{output} already holds {name}, which trtfit did not write. Give -o a new folder, such as "
            f"{output / 'bundle'}"
        )
    if name == MANIFEST:
        raise BadInput(f"{output / name} {matter}. Delete the bundle, or give a new folder to -o.")
    more = f" The same goes for {', '.join(others[:5])}{' and more' * (len(others) > 5)}." if others else ""
    raise BadInput(
        f"{output / name} {matter}, and converting again would lose it.{more} Move it out of the bundle, or give a new "
        "folder to -o."
    )


def _must_stay(folder: Path) -> bool:
    """A working directory, a container's volume or a folder made for the purpose is filled, and not replaced."""
    if not folder.exists():
        return False
    return (
        Path.cwd().is_relative_to(folder)
        or os.path.ismount(folder)
        or not os.access(folder.parent, os.W_OK)
        or all(map(is_leftover, folder.iterdir()))
    )


def _swap(output: Path, scratch: Path) -> None:
    engines = output / ENGINES  # keyed by content, so still right, and its timing caches save minutes
    if engines.is_symlink():
        (scratch / NEW / ENGINES).symlink_to(os.readlink(engines))
    elif engines.is_dir():
        shutil.copytree(engines, scratch / NEW / ENGINES, symlinks=True)
    try:
        if output.exists():
            shutil.copymode(output, scratch / NEW)
            output.rename(scratch / OLD / output.name)
        (scratch / NEW).rename(output)
    finally:
        restore(scratch)


def _refill(output: Path, scratch: Path) -> None:
    """The manifest leaves first and comes last, so that no mixture of two bundles opens."""
    aside = scratch / "replaced"
    aside.mkdir()
    leaving = [path for path in output.iterdir() if path.name != ENGINES and not is_leftover(path)]
    moves = [(path, aside / path.name) for path in sorted(leaving, key=lambda path: path.name != MANIFEST)]
    coming = sorted((scratch / NEW).iterdir(), key=lambda path: path.name == MANIFEST)
    moves += [(path, output / path.name) for path in coming]
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            source.rename(destination)
            undo.callback(destination.rename, source)
        undo.pop_all()
