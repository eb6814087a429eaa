"""The status line. A thread of its own keeps it going, whatever the build is waiting for."""

import shutil
import sys
import threading
import time
from typing import Any, Optional

from ...core import console

TERMINAL_PERIOD = 0.25
PLAIN_PERIOD = 3.0


class Progress:
    """On a terminal one line is redrawn; elsewhere a plain line is printed every few seconds."""

    def __init__(self) -> None:
        self.phase = "starting"
        self.detail = ""
        self._started = self._printed = time.monotonic()
        self._terminal = sys.stderr.isatty()
        self._drawn = False
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> "Progress":
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stop.set()
        self._thread.join()
        self._print(None)

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return "{}:{:02}".format(minutes, seconds)

    def enter(self, phase: str) -> None:
        self.phase, self.detail = phase, ""
        self._show()

    def note(self, text: str) -> None:
        self._print(text)

    def _tick(self) -> None:
        while not self._stop.wait(TERMINAL_PERIOD):
            if self._terminal or time.monotonic() - self._printed >= PLAIN_PERIOD:
                self._show()

    def _show(self) -> None:
        line = "[{}] {}".format(self.elapsed, ", ".join(filter(None, [self.phase, self.detail])))
        if self._terminal:
            self._print(None, line[: shutil.get_terminal_size().columns - 1])
        else:
            self._print(line)

    def _print(self, text: Optional[str], status: str = "") -> None:
        with self._lock:
            self._printed = time.monotonic()
            try:
                if self._drawn:
                    sys.stderr.write("\r\x1b[K")
                if text is not None:
                    console.note(text)
                sys.stderr.write(status)
                sys.stderr.flush()
                self._drawn = bool(status)
            except OSError:
                pass  # nobody reads any more, which is no reason to lose an hour's build
