"""Results go to standard output; progress and notes go to standard error."""

import re
import sys
from typing import TextIO

from .files import as_unicode

# Labels and tensor names come from users' files, and must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    _write(sys.stdout, text)


def note(text: str = "") -> None:
    _write(sys.stderr, text)


def _write(stream: TextIO, text: str) -> None:
    text = _CONTROL.sub(lambda match: "\\x{:02x}".format(ord(match.group())), as_unicode(text))
    encoding = stream.encoding or "ascii"  # a board reached over SSH often has no locale
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
