"""Hands frames from a decoding process to the detector's, through memory that they share.

A slot holds one frame, and has one owner at a time. The sender gives it away by writing a `Ticket` to a pipe, and gets
its number back through another. A camera's sender first takes back any ticket that still lies in the pipe. Exactly one
side gets each ticket, so no lock is needed, and the receiver always finds the newest frame.
"""

import contextlib
import ctypes
import mmap
import os
import select
import struct
import tempfile
from typing import List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

SLOTS = 3  # one to decode into, one that waits, and one that the detector reads
_TICKET = struct.Struct("=4q3d")


class Ticket(NamedTuple):
    slot: int
    height: int
    width: int
    decoded: int  # how many frames, with this one
    rate: float
    time: float  # a camera's is Unix time, and a file's counts from its start
    arrival: float  # on the monotonic clock


class _Slot:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pixels = np.empty((0, 0, 3), np.uint8)

    def pixels(self, height: int, width: int) -> np.ndarray:
        if self._pixels.shape[:2] != (height, width):
            size = height * width * 3
            if os.fstat(self._descriptor).st_size < size:
                os.ftruncate(self._descriptor, size)
            self._pixels = np.ndarray((height, width, 3), np.uint8, mmap.mmap(self._descriptor, size))
        return self._pixels


class Receiver:
    def __init__(self) -> None:
        self._tickets, tickets_in = os.pipe()
        returns_out, self._returns = os.pipe()
        os.set_blocking(self._tickets, False)
        memories = [_shared_memory() for _ in range(SLOTS)]
        self._slots = list(map(_Slot, memories))
        # With `returns_out` open here too, giving a slot back to a sender that has ended is no error.
        self._own = [self._tickets, self._returns, returns_out, *memories]
        self.for_sender = [tickets_in, self._tickets, returns_out, *memories]

    def sender_started(self) -> None:
        """From now on, the sender's end is the end of the tickets."""
        os.close(self.for_sender[0])

    def fileno(self) -> int:
        return self._tickets

    def take(self) -> Optional[Tuple[Ticket, np.ndarray]]:
        """The next frame, as BGR, if one waits. Raises `EOFError` after the last."""
        ticket = _next_ticket(self._tickets)
        return None if ticket is None else (ticket, self._slots[ticket.slot].pixels(ticket.height, ticket.width))

    def give_back(self, ticket: Ticket) -> None:
        os.write(self._returns, bytes([ticket.slot]))

    def close(self) -> None:
        while self._own:
            os.close(self._own.pop())


class Sender:
    def __init__(self, descriptors: Sequence[int], newest_only: bool) -> None:
        self._tickets, self._unread, self._returns = descriptors[:3]
        self._slots = list(map(_Slot, descriptors[3:]))
        self._free: List[int] = list(range(SLOTS))
        self._newest_only = newest_only

    def send(self, frame: np.ndarray, decoded: int, rate: float, time: float, arrival: float) -> Optional[np.ndarray]:
        """Gives the array to decode the next frame into, which saves its copy. None once the receiver has closed."""
        slot, (height, width) = self._free.pop(0), frame.shape[:2]
        pixels = self._slots[slot].pixels(height, width)
        if frame is not pixels:
            pixels[:] = frame
        stale = _next_ticket(self._unread) if self._newest_only else None
        if stale:
            self._free.append(stale.slot)
        os.write(self._tickets, _TICKET.pack(slot, height, width, decoded, rate, time, arrival))
        if select.select([self._returns], [], [], 0 if self._free else None)[0]:
            returned = os.read(self._returns, SLOTS)
            if not returned:
                return None
            self._free += returned
        return self._slots[self._free[0]].pixels(height, width)


def _next_ticket(pipe: int) -> Optional[Ticket]:
    try:
        data = os.read(pipe, _TICKET.size)
    except BlockingIOError:
        return None
    if not data:
        raise EOFError
    return Ticket(*_TICKET.unpack(data))


def _shared_memory() -> int:
    """Not in /dev/shm, of which a container has 64 MB. Python has its own `memfd_create` only from 3.8 on."""
    with contextlib.suppress(AttributeError):
        descriptor: int = ctypes.CDLL(None).memfd_create(b"trtfit-frame", 1)  # MFD_CLOEXEC
        if descriptor >= 0:
            return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
