"""The line that tells how the cameras and videos of a run are doing."""

import shutil
import sys
import time
from typing import Sequence

from ...core.console import note
from ..runtime.cameras.source import Frame, Source

TERMINAL_PERIOD, PLAIN_PERIOD = 1.0, 10.0


class _Tally:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.frames = self.live_frames = 0
        self.delays = 0.0

    def words(self) -> str:
        text = "{:.1f} frames/s".format(self.frames / max(time.monotonic() - self.started, 1e-3))
        return text + (", delay {:.0f} ms".format(1000 * self.delays / self.live_frames) if self.live_frames else "")


class StatusLine:
    """On a terminal it is redrawn in place, below all other output. Elsewhere it is printed now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._shares_screen = self._terminal and sys.stdout.isatty()
        self._whole, self._recent = _Tally(), _Tally()
        self._text, self._drawn = "", False

    def count(self, frame: Frame) -> None:
        """Call this just before its answer is printed."""
        if not self._whole.frames:  # opening the sources is no part of the rate
            self._whole, self._recent = _Tally(), _Tally()
        for tally in (self._whole, self._recent):
            tally.frames += 1
            if frame.source.live:
                tally.live_frames += 1
                tally.delays += time.monotonic() - frame.ticket.arrival
        if self._shares_screen:
            self._erase()

    def update(self, sources: Sequence[Source]) -> None:
        if time.monotonic() - self._recent.started >= (TERMINAL_PERIOD if self._terminal else PLAIN_PERIOD):
            missing = sum(source.live and not (source.working or source.ended) for source in sources)
            waiting = ", waiting for {} camera{}".format(missing, "s" * (missing > 1)) if missing else ""
            self._text, self._recent = self._recent.words() + _dropped(sources) + waiting, _Tally()
            self._erase()
            if not self._terminal:
                note(self._text)
        if self._terminal and not self._drawn:
            print(self._text[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
            self._drawn = True

    def note(self, text: str) -> None:
        self._erase()
        note(text)

    def finish(self, sources: Sequence[Source]) -> None:
        self._erase()
        frames = self._whole.frames
        if frames:
            note("{} frame{}, {}{}".format(frames, "s" * (frames > 1), self._whole.words(), _dropped(sources)))

    def _erase(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False


def _dropped(sources: Sequence[Source]) -> str:
    cameras = [source for source in sources if source.live]
    return ", {} dropped".format(sum(camera.dropped for camera in cameras)) if cameras else ""
