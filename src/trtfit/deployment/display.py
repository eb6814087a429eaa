"""What several boards are doing, told at once."""

import shutil
import sys
import threading

from ..core.console import note


class Display:
    """On a terminal each busy board has a line that is redrawn; elsewhere each new status is printed."""

    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}
        self._terminal = sys.stderr.isatty()
        self._drawn = 0
        self._closed = False
        self._lock = threading.Lock()

    def tell(self, board: str, text: str) -> None:
        with self._lock:
            self._draw([f"{board}: {line}" for line in text.splitlines()])

    def status(self, board: str, text: str = "") -> None:
        with self._lock:
            self._statuses[board] = text and f"{board}: {text}"
            self._draw([self._statuses[board]] if text and not self._terminal else [])

    def close(self) -> None:
        """After Ctrl-C, the boards' threads would each report a lost connection."""
        with self._lock:
            self._statuses.clear()
            self._draw([])
            self._closed = True

    def _draw(self, lines: list[str]) -> None:
        if self._closed:
            return
        columns, rows = shutil.get_terminal_size()
        statuses = [text[: columns - 1] for text in self._statuses.values() if text and self._terminal][: rows - 1]
        if self._drawn:
            sys.stderr.write(f"\x1b[{self._drawn}F\x1b[J")
        for line in lines + statuses:
            note(line)
        sys.stderr.flush()
        self._drawn = len(statuses)
