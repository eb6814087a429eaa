"""Reads the small text files that come with a model."""

import json
from pathlib import Path

from ..core.errors import BadInput


def read_text(path: Path, kind: str, max_megabytes: int) -> str:
    """UTF-8, or the UTF-16 that PowerShell writes, with every line ending as a line feed."""
    if not path.is_file():
        raise BadInput(f"{path} is a folder, not a {kind}." if path.is_dir() else f"{path}: no such {kind}.")
    if path.stat().st_size > max_megabytes * 2**20:
        raise BadInput(f"{path} is larger than {max_megabytes} MB, the limit for a {kind}. Is it the right file?")
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(4))
        text = path.read_text(encoding)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. If it is a {kind}, save it again as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise BadInput(f"{path} is not text, so it is no {kind}. Is it the right file?")
    return text
