"""One camera or video file through a whole run: opened, lost, opened again, and ended."""

import time
from typing import Callable, NamedTuple, Optional

import numpy as np

from .addresses import Address, Way
from .decoding import Decoding
from .handover import Ticket

USUAL_PATIENCE = 60.0
_PAUSES = 0.5, 5.0  # the shortest and the longest before a camera is tried again


class Frame(NamedTuple):
    source: "Source"
    number: int  # among those that are answered
    dropped: int  # since the one before
    ticket: Ticket
    pixels: np.ndarray  # BGR


class Source:
    def __init__(
        self, name: str, address: Address, tell: Callable[[str], None], limit: Optional[int], patience: Optional[float]
    ) -> None:
        """It ends after `limit` frames, or `patience` seconds without a camera.

        With no `patience` given, a camera that has never worked is tried only once, since its address may be wrong.
        """
        self.name, self.address, self.live = name, address, address.live
        self.taken = self.dropped = 0
        self.ended, self.failure = False, ""
        self.decoding: Optional[Decoding] = None
        self._ways, self._tell, self._limit, self._patience = address.ways, tell, limit, patience
        self._decoded = self._tries = 0
        self._next_try = self._missed_since = time.monotonic()

    @property
    def working(self) -> bool:
        return self._decoded > 0

    @property
    def _way(self) -> Way:
        return self._ways[self._tries % len(self._ways)]

    def open_if_due(self) -> None:
        if self.decoding is None and time.monotonic() >= self._next_try:
            self.decoding = Decoding(self._way, self.live)

    def fileno(self) -> int:
        assert self.decoding
        return self.decoding.frames.fileno()

    def take(self) -> Optional[Frame]:
        """A camera's newest frame, or a file's next. Its pixels last until `give_back`."""
        assert self.decoding
        try:
            waiting = self.decoding.frames.take()
        except EOFError:
            self._after(self.decoding)
            return None
        if waiting is None:
            return None
        ticket, pixels = waiting
        if not self.working:
            self._greet()
        frame = Frame(self, self.taken, ticket.decoded - self._decoded - 1, ticket, pixels)
        self.taken, self.dropped, self._decoded = self.taken + 1, self.dropped + frame.dropped, ticket.decoded
        self.ended = self.taken == self._limit
        return frame

    def give_back(self, frame: Frame) -> None:
        assert self.decoding
        self.decoding.frames.give_back(frame.ticket)

    def close(self) -> None:
        if self.decoding:
            self.decoding.close()
        self.decoding = None

    def _greet(self) -> None:
        self._ways = [self._way]  # or a camera that returns at the wrong moment would lose the hardware decoder
        if self.taken:
            self._tell("camera {} is back after {:.0f} s.".format(self.name, time.monotonic() - self._missed_since))
        elif self._way.remark:
            self._tell(self._way.remark)

    def _after(self, decoding: Decoding) -> None:
        self.close()
        worked, self._decoded = self.working, 0
        verdict, cause = decoding.verdict(), decoding.cause(worked)
        if verdict and self._way is self._ways[-1]:  # another try would change nothing
            self._end(verdict if self.address.is_file else "{}: {}.".format(self.name, verdict))
        elif self.live:
            self._try_again(worked, cause)
        elif cause or not worked:
            self._end("{} cannot be read to its end: {}.".format(self.name, cause or "it gives no picture"))
        else:
            self._end("")

    def _try_again(self, worked: bool, cause: Optional[str]) -> None:
        now, because = time.monotonic(), ": " + cause if cause else ""
        self._tries += 1
        if self._tries % len(self._ways):
            return
        if worked:
            self._missed_since = now
        missed = now - self._missed_since
        patience = USUAL_PATIENCE * bool(self.taken) if self._patience is None else self._patience
        if missed < patience:
            if worked or (not self.taken and self._tries == len(self._ways)):
                state = "is lost" if worked else "gives no picture"
                self._tell("warning: camera {} {}{}. Trying to open it again.".format(self.name, state, because))
            self._next_try = now + min(max(missed / 4, _PAUSES[0]), _PAUSES[1])
        elif self.taken:
            self._end(
                "camera {} is lost{}. Gave up after {:.0f} s; --reconnect sets how long to try.".format(
                    self.name, because, missed
                )
            )
        else:
            cure = "Check its address, its password and its connection."
            if self._way.backend != "FFMPEG":
                cure = "Check that it is connected, and that no other program uses it."
            self._end("camera {} gives no picture{}. {}".format(self.name, because, cure))

    def _end(self, failure: str) -> None:
        self.ended, self.failure = True, failure
