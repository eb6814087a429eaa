"""Takes frames from all sources in turn, and gives them to one detector."""

import collections
import select
from typing import Any, Callable, Deque, Dict, Iterator, List, Sequence, Tuple

import numpy as np

from ....core.spec import Detection
from ..loaded import LoadedDetector
from .source import Frame, Source

FILES_AT_ONCE = 8
_TICK = 0.05


class Loop:
    def __init__(
        self, sources: Sequence[Source], tick: Callable[[], None], ended: Callable[[Source], None], keep_pixels: bool
    ) -> None:
        """`tick` is called often, even when no frame comes; `ended` is called after a source's last answer.

        Without `keep_pixels`, a frame may be overwritten by the time of its answer.
        """
        self._tick, self._ended, self._keep_pixels = tick, ended, keep_pixels
        self._open = [source for source in sources if source.live]
        self._files = collections.deque(source for source in sources if not source.live)
        self._has_cameras = bool(self._open)
        self._unanswered: Deque[Frame] = collections.deque()
        self._pinned: Dict[Source, Dict[int, Tuple[np.ndarray, np.ndarray]]] = collections.defaultdict(dict)

    def answers(self, detector: LoadedDetector, classes: Any = None) -> Iterator[Tuple[Frame, List[Detection]]]:
        """Each source's are in order."""
        lone_camera = len(self._open) == 1 and not self._files  # overlapping would only add delay and memory
        while self._open or self._files:
            while self._files and sum(not source.live for source in self._open) < FILES_AT_ONCE:
                self._open.append(self._files.popleft())
            pictures = self._pictures(detector)
            if lone_camera:
                found: Iterator[List[Detection]] = (detector(picture, classes=classes) for picture in pictures)
            else:
                found = detector.stream(pictures, classes=classes)
            for detections in found:
                yield self._unanswered.popleft(), detections
            for source in [source for source in self._open if source.ended]:
                source.close()
                self._open.remove(source)
                self._pinned.pop(source, None)
                self._ended(source)

    def close(self) -> None:
        for source in self._open:  # first tell them all, so that they end side by side
            if source.decoding:
                source.decoding.frames.close()
        for source in self._open:
            source.close()

    def _pictures(self, detector: LoadedDetector) -> Iterator[np.ndarray]:
        """Stops when a source ends, or a camera's answer would have to wait: `stream` then gives all that it owes."""
        while not any(source.ended for source in self._open):
            self._tick()
            for source in self._open:
                source.open_if_due()
            urgent = self._has_cameras and self._unanswered
            decoding = [source for source in self._open if source.decoding]
            ready = select.select(decoding, [], [], 0 if urgent else _TICK)[0]
            if urgent and not ready:
                return
            for source in ready:
                frame = source.take()  # only now, so that it is the newest
                if frame:
                    self._unanswered.append(frame._replace(pixels=frame.pixels.copy()) if self._keep_pixels else frame)
                    yield self._in_place(frame, detector)[..., ::-1]
                    source.give_back(frame)

    def _in_place(self, frame: Frame, detector: LoadedDetector) -> np.ndarray:
        """The GPU reads the decoder's memory, since copying it would take the cores that decoding needs."""
        slots, slot = self._pinned[frame.source], frame.ticket.slot
        if slot not in slots or slots[slot][0] is not frame.pixels:
            slots[slot] = frame.pixels, detector._pinned(frame.pixels)
        return slots[slot][1]
