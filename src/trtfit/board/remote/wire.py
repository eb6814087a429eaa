"""Messages between the PC and a board: a marked line of JSON, then as many raw bytes as it announces."""

import json
from typing import IO, Any, Dict, Tuple

from ...core.errors import TrtfitError, in_words

CHUNK = 2 << 20  # the most of a file in one message, and so the most that a cut connection loses
_MARK = b"\x02trtfit "  # a login script may print anything


def send(stream: IO[bytes], message: Dict[str, Any], data: bytes = b"") -> None:
    stream.write(_MARK + json.dumps([message, len(data)]).encode() + b"\n" + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Tuple[Dict[str, Any], bytes]:
    """Raises `EOFError` if the other side goes before a whole message has come."""
    for line in stream:
        if _MARK in line and line.endswith(b"\n"):
            message, size = json.loads(line.partition(_MARK)[2])
            data = stream.read(size)
            if len(data) == size:
                return message, data
    raise EOFError


def as_failure(error: Exception) -> Dict[str, str]:
    if isinstance(error, OSError):
        return {"error": in_words(error)}
    return {"error": str(error) if isinstance(error, TrtfitError) else "{}: {}".format(type(error).__name__, error)}
