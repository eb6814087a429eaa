"""`trtfit explain`: the root cause in a log, or what made an engine file."""

import argparse
import codecs
import json
import re
import sys
from collections import deque
from typing import BinaryIO, Union

from ...core.console import note, say
from ...core.errors import BadInput
from ...core.files import MB
from ..explain import Explanation, explain_log
from ..explain.engine_file import EngineFile, read_engine

HEAD_MB = 2  # a log names its model and versions at the start, and fails at the end
TAIL_MB = 14
MAX_MB = 1024

_BINARY = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", default="-", metavar="LOG", help="a log or an engine; default: standard input"
    )
    parser.add_argument("--json", action="store_true", help="print the explanation as JSON")


def main(args: argparse.Namespace) -> int:
    if args.log == "-":
        if sys.stdin.isatty():
            note("Paste the log, then press Ctrl-D.")
        name = "standard input"
        answer = _explain(sys.stdin.buffer, name)
    else:
        name = args.log
        with open(name, "rb") as stream:
            answer = _explain(stream, name)
    if getattr(args, "json", False):  # callers from before the flag do not set it
        say(json.dumps(answer.as_json(), indent=2))
    else:
        say(answer.render(name) if isinstance(answer, EngineFile) else answer.render())
    return 0


def _explain(stream: BinaryIO, name: str) -> Union[EngineFile, Explanation]:
    head = stream.read(HEAD_MB * MB)
    engine = read_engine(head)
    if engine:
        return engine

    # PowerShell redirects output as UTF-16.
    encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    start = head[:4096].decode(encoding, "replace")
    if head and (not start.strip("\0") or len(_BINARY.findall(start)) > len(start) / 10):
        raise BadInput(
            "{} is neither a log nor a TensorRT engine. Unpack a compressed log first; for a model, use "
            "`trtfit check`.".format(name)
        )
    rest = _tail(stream, name) if len(head) == HEAD_MB * MB else b""
    text = (head + rest).decode(encoding, "replace")
    if not text.strip():
        raise BadInput("{} is empty. Errors go to stderr, so capture a log with `COMMAND > LOG 2>&1`.".format(name))
    return explain_log(text)


def _tail(stream: BinaryIO, name: str) -> bytes:
    kept = deque(maxlen=TAIL_MB)  # type: deque[bytes]
    megabytes = HEAD_MB
    for block in iter(lambda: stream.read(MB), b""):
        kept.append(block)
        megabytes += 1
        if megabytes > MAX_MB:
            raise BadInput("{} is over 1 GB, the limit. Try `tail -n 100000 LOG | trtfit explain`.".format(name))
    skipped = megabytes - HEAD_MB - len(kept)
    if skipped:
        note("The log is long: {} MB after its first {} are left out, also of line numbers.".format(skipped, HEAD_MB))
    return b"".join(kept)
