"""The hidden folder in which a bundle is made. It is locked while in use, so a killed run's can be told and cleared."""

import contextlib
import fcntl
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..core.bundle import MANIFEST

NEW, OLD = "new", "old"  # within it: the bundle being made, and under its own name the one being replaced
_LOCK = "lock"
_FOLDER = re.compile(r"\.trtfit-[a-z0-9_]{8}")
_PARTIAL_FILE = re.compile(r"\.trtfit-[0-9]+\.part")


@contextlib.contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix=".trtfit-", dir=parent) as name,
        Path(name, _LOCK).open("ab") as lock,
    ):
        with contextlib.suppress(OSError):  # where there are no locks, nothing is cleared either
            fcntl.flock(lock, fcntl.LOCK_EX)
        for part in (OLD, NEW):  # only now, since these mark it as one that may be cleared
            Path(name, part).mkdir()
        yield Path(name)


def is_leftover(path: Path) -> bool:
    """Whether trtfit made it only for the time of some work."""
    return _is_scratch(path) or (_PARTIAL_FILE.fullmatch(path.name) is not None and path.is_file())


def clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(".trtfit-*"):
        with contextlib.suppress(OSError):  # in use, or another user's
            if _is_scratch(folder):
                with (folder / _LOCK).open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    restore(folder)
                shutil.rmtree(folder)


def restore(scratch: Path) -> None:
    """Puts back what was moved aside for a new bundle that never took its place."""
    if (scratch / NEW).exists():
        for bundle in (manifest.parent for manifest in (scratch / OLD).glob(f"*/{MANIFEST}")):
            if not (scratch.parent / bundle.name).exists():
                bundle.rename(scratch.parent / bundle.name)


def _is_scratch(path: Path) -> bool:
    if not _FOLDER.fullmatch(path.name) or path.is_symlink():
        return False
    return (path / NEW).is_dir() or (path / OLD).is_dir()
