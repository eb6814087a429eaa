"""Loads OpenCV, and gives it file names in the only form that it survives."""

import contextlib
import functools
import os
import re
import tempfile
from typing import Any, Iterator

from .errors import BadInput
from .files import as_unicode

_NO_ROOM = re.compile(r"(\S+): cannot allocate memory in static TLS block")


def module() -> Any:
    """`cv2`, or else `BadInput` with the reason."""
    found = _imported()
    if not isinstance(found, ImportError):
        return found
    crowded_out = _NO_ROOM.search(str(found))
    if crowded_out:
        raise BadInput(
            "OpenCV cannot be loaded this late ({}). Import cv2 before other libraries, or first run: "
            "export LD_PRELOAD={}".format(found, crowded_out.group(1))
        )
    if found.name == "cv2" and isinstance(found, ModuleNotFoundError):
        raise BadInput(
            "videos and cameras need OpenCV, which JetPack includes. Elsewhere: pip install opencv-python-headless"
        )
    raise BadInput("OpenCV is installed, but cannot be loaded ({}). Install it again.".format(found))


def load_early() -> None:
    """Call this before CUDA and TensorRT load.

    On ARM, glibc before 2.32 hands its small reserve of static thread-local storage to whichever libraries come
    first, and OpenCV's libgomp cannot load without some. A failure is reported where OpenCV is used.
    """
    _imported()


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+(base:\s+)?YES", module().getBuildInformation()))


@contextlib.contextmanager
def file_name(path: str) -> Iterator[str]:
    """A name to open `path` by. OpenCV encodes names as UTF-8, and crashes on one that cannot be.

    In an ASCII locale, that is every name on Python 3.6 with another letter in it.
    """
    path = os.path.abspath(path)  # or a colon in it reads as a protocol
    if as_unicode(path).encode("utf-8") == os.fsencode(path):
        yield as_unicode(path)
        return
    with tempfile.TemporaryDirectory(prefix="trtfit-") as folder:
        link = os.path.join(folder, "file" + os.path.splitext(path)[1])
        os.symlink(path, link)
        yield link


@functools.lru_cache(maxsize=None)
def _imported() -> Any:
    """The first failure is kept: after it, OpenCV's loader blames a recursion."""
    # Its own complaints would bury the one message that says what to do.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError as error:
        return error
    return cv2
