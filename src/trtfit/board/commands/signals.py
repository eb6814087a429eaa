"""Lets a command tidy up when `kill`, `timeout`, `docker stop` or a dropped SSH session ends it."""

import contextlib
import signal
import threading
from typing import Any, Iterator


@contextlib.contextmanager
def ending_tidily() -> Iterator[None]:
    """Within it, those signals unwind the stack as Ctrl-C does. A second one ends the process at once."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, a dropped session is ignored, and must stay so.
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        taken = []
    for number in taken:
        signal.signal(number, _leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _leave(number: int, _: Any) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(128 + number)
