"""Reads video files and cameras, and writes videos, with OpenCV."""

import itertools
import os
from pathlib import Path
from typing import Any, Iterator, Optional, Union

import numpy as np

from ...core import opencv
from ...core.errors import BadInput
from ...core.files import remove
from . import video_containers

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
_USUAL_RATE = 30.0
_TRIES_PAST_THE_END = 300
_WRITERS = itertools.count()


def is_video(source: str) -> bool:
    return source.lower().endswith(SUFFIXES) and os.path.isfile(source)


class Capture:
    """Iterates over the frames of anything that OpenCV opens, as it gives them: mostly as BGR."""

    def __init__(self, target: Union[int, str], backend: str = "ANY") -> None:
        cv2 = opencv.module()
        self._capture = cv2.VideoCapture(target, getattr(cv2, "CAP_" + backend))
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate: float = rate if 0 < rate <= 1000 else _USUAL_RATE
        self.stated_frames = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.buffer: Optional[np.ndarray] = None  # the next frame is decoded into this, if it fits
        self.seconds = 0.0  # from the first frame to the latest

    def __iter__(self) -> Iterator[np.ndarray]:
        first = None
        while True:
            read, frame = self._capture.read(self.buffer)
            if not read:
                return
            stamp = self._capture.get(opencv.module().CAP_PROP_POS_MSEC) / 1000
            if first is None:
                first = stamp
            else:  # some formats have no stamps, and some versions lose those of the last frames
                self.seconds = stamp - first if stamp - first > self.seconds else self.seconds + 1 / self.rate
            yield frame

    def close(self) -> None:
        self._capture.release()


class Reader(Capture):
    """Of a video file. After the last good frame of a damaged one, it raises `BadInput`."""

    def __init__(self, file: str) -> None:
        self._file = file
        with opencv.file_name(file) as name:
            super().__init__(name)

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        for frame in super().__iter__():
            yield frame
            count += 1
        if not count:
            failure = "{} cannot be read as a video. Copy it again, or convert it to MP4 (H.264)."
            if video_containers.is_cut_off(self._file):
                failure = "{} is cut off, and what is left cannot be read as a video. Copy it again."
            raise BadInput(failure.format(self._file))
        damage = self._damage(self._file, count)
        if damage:
            raise BadInput(
                "{} is {} after {} frame{}. Copy it again.".format(self._file, damage, count, "s" * (count > 1))
            )

    def _damage(self, file: str, count: int) -> Optional[str]:
        if video_containers.is_cut_off(file) or (
            count < self.stated_frames - 1 and video_containers.ends_in_zeros(file)
        ):
            return "cut off"
        # OpenCV reports a frame that it cannot decode as it reports the end.
        return "damaged" if any(self._capture.grab() for _ in range(_TRIES_PAST_THE_END)) else None


class Writer:
    """Writes RGB frames to an MP4 file, which appears under its name only once it is closed and playable."""

    def __init__(self, path: Path, rate: float = _USUAL_RATE) -> None:
        """The rate may be changed until the first frame."""
        self._path, self.rate = path, rate
        self._partial = path.absolute().with_name(".{}-{}.partial.mp4".format(os.getpid(), next(_WRITERS)))
        self._writer: Any = None

    def write(self, frame: np.ndarray) -> None:
        cv2 = opencv.module()
        if self._writer is None:
            self._size = frame.shape[1], frame.shape[0]
            with opencv.file_name(str(self._partial)) as name:
                writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"mp4v"), self.rate, self._size)
            if not writer.isOpened():
                remove(self._partial)
                raise self._failure()
            self._writer = writer
        self._writer.write(cv2.cvtColor(cv2.resize(frame, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is None:
            return
        writer.release()
        if not video_containers.is_finished_mp4(str(self._partial)):  # OpenCV does not tell when a write fails
            remove(self._partial)
            raise self._failure()
        self._partial.replace(self._path)

    def _failure(self) -> BadInput:
        return BadInput("OpenCV cannot write {}. Check the disk's free space, and the permissions.".format(self._path))
