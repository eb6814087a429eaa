"""The process that opens one camera or file once, and decodes it until it ends."""

import contextlib
import json
import os
import signal
import sys
import time
from typing import List, NamedTuple, Union

import numpy as np

from ....core import opencv
from ....core.errors import BadInput
from ...device import machine
from .. import video
from .handover import Sender

VERDICT = "\ntrtfit: "  # in its log, comes before a message for the user
_MOST_THREADS = 4  # FFmpeg holds back a frame for each


class Job(NamedTuple):
    target: Union[int, str]
    backend: str
    live: bool
    descriptors: List[int]
    seconds_to_open: int
    seconds_of_silence: int


def main(text: str) -> None:
    """A camera's process is ended by SIGALRM if it stalls, as nothing else interrupts OpenCV."""
    job, log = Job(*json.loads(text)), os.dup(2)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process, and the parent ends this one
    # So that the log shows why a camera does not open.
    os.environ.update(OPENCV_LOG_LEVEL="WARNING", OPENCV_FFMPEG_LOGLEVEL="24", GST_DEBUG="1")
    if job.live:
        os.environ.setdefault("OPENCV_FFMPEG_THREADS", str(min(machine.cores(), _MOST_THREADS)))
        # Otherwise FFmpeg studies a stream for seconds before it gives the first frame.
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|fpsprobesize;0")
    opencv.module()
    signal.alarm(0 if job.backend == "FILE" else job.seconds_to_open)
    try:
        capture = video.Reader(str(job.target)) if job.backend == "FILE" else video.Capture(job.target, job.backend)
        with contextlib.closing(capture):
            _send_frames(capture, job)
    except BadInput as error:
        os.write(log, (VERDICT + json.dumps(str(error)) + "\n").encode())
        sys.exit(error.exit_code)


def _send_frames(capture: video.Capture, job: Job) -> None:
    if str(job.target).startswith("http") and capture.stated_frames > 1:
        raise BadInput("it is a video file. Download it, and name the copy")
    sender = Sender(job.descriptors, newest_only=job.live)
    for decoded, frame in enumerate(capture, 1):
        when, arrival = time.time() if job.live else capture.seconds, time.monotonic()
        signal.alarm(job.live * job.seconds_of_silence)
        if decoded == 1:
            _check_rows(frame, job.backend)
            _stop_logging()
        capture.buffer = sender.send(_bgr(frame), decoded, capture.rate, when, arrival)
        if capture.buffer is None:
            return


def _check_rows(frame: np.ndarray, backend: str) -> None:
    """GStreamer pads each row to four bytes, and an older OpenCV takes the padding for pixels."""
    version = tuple(map(int, opencv.module().__version__.split(".")[:2]))
    if backend == "GSTREAMER" and frame[0].nbytes % 4 and version < (4, 6):
        raise BadInput("this OpenCV would shear its frames. Have the pipeline give a width that is a multiple of 4")


def _stop_logging() -> None:
    """Weeks of complaints about damaged frames would fill the disk."""
    with open(os.devnull, "wb") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)


def _bgr(frame: np.ndarray) -> np.ndarray:
    channels = frame.shape[2] if frame.ndim == 3 else 1
    if frame.dtype != np.uint8 or channels == 2 or len(frame) == 1:  # OpenCV gives an undecoded JPEG as one row
        raise BadInput("its frames are not BGR. End the pipeline with: videoconvert ! video/x-raw,format=BGR ! appsink")
    return frame if channels == 3 else np.atleast_3d(frame)[..., :3]
