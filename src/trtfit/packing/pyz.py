"""`trtfit.pyz`: the packages `core` and `board` as one file that Python 3.6 runs, or imports from."""

import functools
import io
import zipfile
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_SHIPPED = ("core", "board")
_MAIN = """\
import sys

from trtfit.board.commands.standalone import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[0], sys.argv[1:]))
"""
_API = """\
from .board.api import build, load
from .core import __version__
from .core.errors import BadInput, Refused, TrtfitError
from .core.spec import Detection
"""


def write_pyz(path: Path) -> None:
    path.write_bytes(archive())
    path.chmod(0o755)


@functools.cache
def archive() -> bytes:
    members = {"__main__.py": _MAIN.encode(), "trtfit/__init__.py": _API.encode()}
    for file in sorted(file for package in _SHIPPED for file in (_ROOT / package).rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            members[f"trtfit/{file.relative_to(_ROOT).as_posix()}"] = file.read_bytes()
    stream = io.BytesIO()
    stream.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():  # undated, so that the same trtfit writes the same bytes
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()
