"""The output folder: a bundle appears whole or not at all, and nothing but an older bundle is ever replaced."""

import contextlib
import fnmatch
import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..board.bundle import ENGINES, MANIFEST, MODEL, open_bundle
from ..board.errors import BadInput


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    if not output.exists():
        return
    if not output.is_dir():
        raise BadInput(f"{output} is a file, and a bundle is a folder. Give another name to -o.")
    for path in inputs:
        if path.resolve().is_relative_to(output.resolve()):
            raise BadInput(f"{path} lies inside the output folder. Give a new folder to -o.")
    foreign = next(_foreign_files(output), None)
    if foreign is not None:
        raise BadInput(f"{output} already holds {foreign}, which trtfit did not write. Give a new folder to -o.")


@contextlib.contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `output` if the block ends well. Its parent is scratch space."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".trtfit-", dir=output.parent) as scratch:
        fresh, old = Path(scratch, "new"), Path(scratch, "old")
        fresh.mkdir()
        yield fresh
        check_output(output, ())  # again: converting takes a while
        if output.exists() and not any(output.iterdir()):  # it may be someone's working directory
            for path in sorted(fresh.iterdir(), key=lambda path: path.name == MANIFEST):
                shutil.move(path, output / path.name)
            return
        if (output / ENGINES).is_dir():  # keyed by content, so still right, and its timing caches save minutes
            shutil.copytree(output / ENGINES, fresh / ENGINES)
        if output.exists():
            output.rename(old)
        try:
            fresh.rename(output)
        finally:
            if old.exists() and not output.exists():
                old.rename(output)


def _foreign_files(output: Path) -> Iterator[str]:
    try:
        manifest = open_bundle(output).manifest
        engines = [variant.engine.replace("{tensorrt}", "*") for variant in manifest.variants if variant.engine]
        own = [MANIFEST, f"{MODEL}.sha256sum", *map(glob.escape, manifest.hashes), *engines]
    except BadInput:
        own = []
    for folder, folders, files in os.walk(output):
        if own and Path(folder) == output and ENGINES in folders:
            folders.remove(ENGINES)
        names = (Path(folder, file).relative_to(output).as_posix() for file in sorted(files))
        yield from (name for name in names if not any(fnmatch.fnmatchcase(name, pattern) for pattern in own))
        if not own:
            yield from sorted(folders)
