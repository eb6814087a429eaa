"""Files that are whole or absent however the process ends, and their names in any locale."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import BinaryIO, Iterator, Optional, Union

MB = 1 << 20
_UNDECODED = re.compile("[\udc80-\udcff]+")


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


def as_unicode(text: str) -> str:
    """Decodes the UTF-8 in file names, which Python 3.6 leaves undecoded in an ASCII locale."""
    return _UNDECODED.sub(lambda run: run.group().encode("utf-8", "surrogateescape").decode("utf-8", "replace"), text)


def as_path(name: "Union[str, os.PathLike[str]]") -> Path:
    """The reverse: a path that Python 3.6 can open in an ASCII locale, whatever letters a program wrote in it."""
    if sys.getfilesystemencoding() != "ascii":
        return Path(name)
    return Path(os.fsdecode(os.fspath(name).encode("utf-8", "surrogateescape")))
