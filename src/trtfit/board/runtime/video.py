"""Reads video files and cameras, and writes videos, with OpenCV."""

import os
import re
from pathlib import Path
from typing import Any, Iterator, Optional

import numpy as np

from ...core import opencv
from ...core.errors import BadInput
from ...core.files import as_unicode, remove
from . import video_containers

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
_CAMERA = re.compile(r"\d{1,3}$|/dev/video\d+$|/dev/v4l/|rtsps?://|.+ ! .*appsink")
_USUAL_RATE = 30.0
_TRIES_PAST_THE_END = 300


def is_camera(source: str) -> bool:
    """A camera's number or device, an RTSP address, or a GStreamer pipeline that ends in `appsink`."""
    return bool(_CAMERA.match(source)) and not (os.path.isfile(source) or os.path.isdir(source))


def is_video(source: str) -> bool:
    return source.lower().endswith(SUFFIXES) and os.path.isfile(source)


def without_password(source: str) -> str:
    return re.sub(r"(?<=://)[^/ ]*@", "", source)


class Reader:
    """Iterates over RGB frames. After the last good one of a damaged file, it raises `BadInput`."""

    def __init__(self, source: str) -> None:
        cv2 = opencv.module()
        self._file = None if is_camera(source) else source
        if self._file is None:
            self._failure = "camera {} gives no picture. Check that it is connected, and that no other program uses it."
            self._capture = cv2.VideoCapture(int(source) if source.isdigit() else as_unicode(source))
        else:
            self._failure = "{} cannot be read as a video. Copy it again, or convert it to MP4 (H.264)."
            if video_containers.is_cut_off(source):
                self._failure = "{} is cut off, and what is left cannot be read as a video. Copy it again."
            with opencv.file_name(source) as name:
                self._capture = cv2.VideoCapture(name)
        self._failure = self._failure.format(without_password(source))
        if not self._capture.isOpened():
            raise BadInput(self._failure)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate: float = rate if 0 < rate <= 1000 else _USUAL_RATE
        self._stated_frames = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        read, frame = self._capture.read()
        if not read:
            raise BadInput(self._failure)
        while read:
            yield frame[..., 2::-1] if frame.ndim == 3 else np.dstack([frame] * 3)
            count += 1
            read, frame = self._capture.read()
        damage = self._damage(self._file, count) if self._file else None
        if damage:
            raise BadInput(
                "{} is {} after {} frame{}. Copy it again.".format(self._file, damage, count, "s" * (count > 1))
            )

    def close(self) -> None:
        self._capture.release()

    def _damage(self, file: str, count: int) -> Optional[str]:
        if video_containers.is_cut_off(file) or (
            count < self._stated_frames - 1 and video_containers.ends_in_zeros(file)
        ):
            return "cut off"
        # OpenCV reports a frame that it cannot decode as it reports the end.
        return "damaged" if any(self._capture.grab() for _ in range(_TRIES_PAST_THE_END)) else None


class Writer:
    """Writes RGB frames to an MP4 file, which appears under its name only once it is closed and playable."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._partial = path.absolute().with_name(".{}.partial.mp4".format(os.getpid()))
        self._writer: Any = None

    def write(self, frame: np.ndarray) -> None:
        cv2 = opencv.module()
        if self._writer is None:
            self._size = frame.shape[1], frame.shape[0]
            with opencv.file_name(str(self._partial)) as name:
                writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"mp4v"), self._rate, self._size)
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
