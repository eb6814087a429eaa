"""Reads video files and cameras, and writes videos, with OpenCV."""

import os
import re
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ..errors import BadInput

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".ts", ".h264", ".h265", ".wmv", ".flv")
_CAMERA = re.compile(r"\d{1,3}$|/dev/video\d+$|/dev/v4l/|rtsps?://|.+ ! .*appsink")
_USUAL_RATE = 30.0


def is_camera(source: str) -> bool:
    """A camera's number or device, an RTSP address, or a GStreamer pipeline that ends in `appsink`."""
    return bool(_CAMERA.match(source)) and not (os.path.isfile(source) or os.path.isdir(source))


def is_video(source: str) -> bool:
    return source.lower().endswith(SUFFIXES) and os.path.isfile(source)


def without_password(source: str) -> str:
    return re.sub(r"(?<=://)[^/ ]*@", "", source)


class Reader:
    """Iterates over RGB frames."""

    def __init__(self, source: str) -> None:
        cv2 = _opencv()
        self._failure = (
            "camera {} gives no picture. Check that it is connected, and that no other program uses it."
            if is_camera(source)
            else "{} cannot be read as a video. Copy it again, or convert it to MP4 (H.264)."
        ).format(without_password(source))
        if not is_camera(source):
            source = os.path.abspath(source)  # or a colon in its name reads as a protocol
        self._capture = cv2.VideoCapture(int(source) if source.isdigit() else source)
        if not self._capture.isOpened():
            raise BadInput(self._failure)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate: float = rate if 0 < rate <= 1000 else _USUAL_RATE

    def __iter__(self) -> Iterator[np.ndarray]:
        read, frame = self._capture.read()
        if not read:
            raise BadInput(self._failure)
        while read:
            yield frame[..., 2::-1] if frame.ndim == 3 else np.dstack([frame] * 3)
            read, frame = self._capture.read()

    def close(self) -> None:
        self._capture.release()


class Writer:
    """Writes RGB frames to an MP4 file, which appears under its name only once it is closed and playable."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._partial = path.absolute().with_name(".{}.partial.mp4".format(os.getpid()))
        self._writer: Any = None

    def write(self, frame: np.ndarray) -> None:
        cv2 = _opencv()
        if self._writer is None:
            self._size = frame.shape[1], frame.shape[0]
            writer = cv2.VideoWriter(str(self._partial), cv2.VideoWriter_fourcc(*"mp4v"), self._rate, self._size)
            if not writer.isOpened():
                raise BadInput("OpenCV cannot write {}. Check the folder's permissions.".format(self._path))
            self._writer = writer
        self._writer.write(cv2.cvtColor(cv2.resize(frame, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
            self._partial.replace(self._path)


def _opencv() -> Any:
    # Its own complaints would bury the one message that says what to do.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError:
        raise BadInput(
            "videos and cameras need OpenCV, which JetPack includes. Elsewhere: pip install opencv-python-headless"
        ) from None
    return cv2
