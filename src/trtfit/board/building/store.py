"""Engines on disk. Whenever a build dies, each file is whole or absent."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, Optional

from ...core.bundle import ENGINES, sha256
from ...core.files import remove, replacing

CACHE_VARIABLE = "TRTFIT_CACHE"


def shared_folder() -> Optional[Path]:
    name = os.environ.get(CACHE_VARIABLE)
    return Path(name).absolute() if name else None


def cache_folder() -> Path:
    return shared_folder() or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "trtfit"


def engine_folder(beside: Path) -> Path:
    """`engines` beside the model; the user's cache folder where that is read-only."""
    folder = beside.absolute() / ENGINES
    return folder if os.access(str(folder if folder.exists() else beside), os.W_OK) else cache_folder() / ENGINES


def write_atomically(path: Path, data: Any) -> None:
    """The caller holds a lock that covers `path`, so the next writer replaces what a power cut leaves."""
    with replacing(path, _partial(path)) as file:
        file.write(data)


def _partial(path: Path) -> Path:
    return path.with_name("." + path.name + ".part")


@contextlib.contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds the lock for `path`. The kernel releases it however the holder ends, so none is ever stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(str(path.with_name("." + path.name + ".lock")), os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read_json(path: Path) -> Dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(1 << 20))
    except (OSError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def write_json(path: Path, document: Dict[str, Any]) -> None:
    write_atomically(path, (json.dumps(document, indent=1, sort_keys=True) + "\n").encode())


def digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class Slot:
    """The place of one engine, named by all that it depends on. Its record is written last and vouches for it."""

    def __init__(self, folder: Path, title: str, facts: Dict[str, Any]) -> None:
        self._facts = facts
        self._key = digest(facts)
        stem = "{}-{}".format(title, self._key[:12])
        self.engine = folder / (stem + ".engine")
        self.log = folder / (stem + ".log")
        self.candidate = folder / ("." + stem + ".unproved")
        self._record = folder / (stem + ".json")

    def find(self) -> Optional[Dict[str, Any]]:
        """The record, if the engine is there and undamaged."""
        record = read_json(self._record)
        if record.get("key") != self._key or not self.engine.is_file():
            return None
        return record if record.get("sha256") == sha256(self.engine) else None

    def keep(self, outcome: Dict[str, Any]) -> Dict[str, Any]:
        record = dict(outcome, key=self._key, request=self._facts, sha256=sha256(self.candidate))
        os.replace(str(self.candidate), str(self.engine))
        try:
            write_json(self._record, record)
        except BaseException:
            remove(self.engine)
            raise
        return record

    def give_up(self, reason: str) -> None:
        """So that it is not tried again and again."""
        remove(self.engine)
        with contextlib.suppress(OSError):  # a full disk may be the reason
            write_json(self._record, {"key": self._key, "given_up": reason})

    def given_up(self) -> Optional[str]:
        record = read_json(self._record)
        return record.get("given_up") if record.get("key") == self._key else None

    def reopen(self) -> None:
        """Makes a copy of the engine the candidate, to be proved again."""
        with self.engine.open("rb") as engine, replacing(self.candidate, _partial(self.candidate)) as copy:
            shutil.copyfileobj(engine, copy)

    def clear_candidate(self) -> None:
        remove(self.candidate)
        remove(_partial(self.candidate))
