"""Fuzzes one of trtfit's readers with atheris. Any exception but trtfit's own, with its message, is a finding.

    pip install atheris
    python tools/fuzz/fuzz.py cfg -max_total_time=60

Further arguments go to libFuzzer; a saved finding as the argument replays it. Inputs that take over 5 s or 1 GB are
findings too.
"""

import contextlib
import io
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["trtfit"]):
    from readers import READERS

    from trtfit.core.errors import TrtfitError

VALUE = re.compile(rb'"[^"\n]*"|[\w.+-]+')
AWKWARD = (
    *b"0 1 2 3 -1 -9 0.5 1e999 nan NaN 4096 2147483648 null true [] {} [[]] 1,2 , 2001-13-45 !!binary &a *a".split(),
    *(b"", b'""', b'"\\ud800"', b'"\\u0000"', b'"../x"', "\u00b2".encode(), b"9" * 400, b"9" * 5000),
)


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Half the time, swaps one whole value for an awkward one, which changing bytes at random rarely achieves."""
    chance, values = random.Random(seed), list(VALUE.finditer(data))
    if not values or chance.random() < 0.5:
        return atheris.Mutate(data, max_size)
    value = chance.choice(values)
    return (data[: value.start()] + chance.choice(AWKWARD) + data[value.end() :])[:max_size]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in READERS:
        sys.exit(f"{__doc__}\nReaders: {', '.join(READERS)}")
    read, seeds = READERS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as temporary:
        folder, corpus = Path(temporary, "files"), Path(temporary, "corpus")
        folder.mkdir()
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
            read(seed, folder)  # a seed that is refused would leave the reader's depths untried

        def one(data: bytes) -> None:
            with contextlib.suppress(TrtfitError), contextlib.redirect_stderr(io.StringIO()):
                read(data, folder)

        replays = any(not word.startswith("-") for word in sys.argv[2:])
        limits = ["-timeout=5", "-rss_limit_mb=1024", "-max_len=8192"]
        atheris.Setup(
            [sys.argv[0], *limits, *sys.argv[2:], *([] if replays else [str(corpus)])], one, custom_mutator=mutate
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
