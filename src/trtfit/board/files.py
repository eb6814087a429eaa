"""Writes files so that each is whole or absent, however the process ends."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO, Iterator, Optional

MB = 1 << 20


@contextlib.contextmanager
def replacing(path: Path, partial: Optional[Path] = None) -> Iterator[BinaryIO]:
    """A file that becomes `path` if the block ends well. Until then it is `partial`, by default this process's own."""
    partial = partial or path.with_name(".trtfit-{}.part".format(os.getpid()))
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        path.unlink()
