"""Where a machine's timing cache lies, and how a running build adds to it."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any, Callable, List

from ..device.adapter.compiling import Compiler
from . import store

SAVE_SECONDS = 15
_LAYER_SIGNS = ("Timing Runner", "Computing costs for")  # the builder is between two measurements
_CHECKSUM_BYTES = 32


def places(identity: str, engines: Path) -> List[Path]:
    """The cache to add to, and then the one that an earlier release may have left among a bundle's engines."""
    shared = store.cache_folder()
    nearest = next(folder for folder in (shared, *shared.parents) if os.path.exists(str(folder)))
    usable = store.shared_folder() is not None or os.access(str(nearest), os.W_OK)
    return [folder / (identity + ".timings") for folder in ([shared, engines] if usable else [engines])]


def load(path: Path) -> bytes:
    """Empty if the cache is missing or damaged: TensorRT trusts what it is given, so a checksum comes first."""
    try:
        data = path.read_bytes()
    except OSError:
        return b""
    checksum, cache = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return cache if checksum == hashlib.sha256(cache).digest() else b""


class Keeper:
    """Saves a build's timings as it goes, so that a stopped or killed build loses only its last seconds."""

    def __init__(self, paths: List[Path], tell: Callable[[str], None]) -> None:
        self._paths, self._tell = paths, tell
        self._compiler: Any = None
        self._due = 0.0

    def start(self, compiler: Compiler) -> None:
        if compiler.keeps_timings:
            compiler.use_timings(load(self._paths[0]))
            for path in self._paths[1:]:
                compiler.add_timings(load(path))
            self._compiler, self._due = compiler, time.monotonic() + SAVE_SECONDS

    def hear(self, message: str) -> None:
        """Takes each line of TensorRT's log. That comes on the builder's own thread, so the cache is at rest."""
        if self._compiler and time.monotonic() >= self._due and any(sign in message for sign in _LAYER_SIGNS):
            self._save()

    def finish(self) -> None:
        """After a failure too: the next attempt starts from them."""
        if self._compiler:
            self._save()
        self._compiler = None

    def _save(self) -> None:
        compiler, path = self._compiler, self._paths[0]
        self._compiler = None  # saving logs lines of its own; and after an error it is not tried again
        try:
            with store.locked(path):  # what other builds have saved meanwhile is kept
                data = compiler.timings(load(path))
                if data:
                    store.write_atomically(path, hashlib.sha256(data).digest() + data)
        except OSError as error:
            self._tell("The timing cache was not saved: {}: {}".format(error.strerror, path))
        else:
            self._compiler, self._due = compiler, time.monotonic() + SAVE_SECONDS
