"""The windows of `run --show`."""

import os
import subprocess
import sys
import time
from typing import Dict, List

import numpy as np

from ...core import opencv
from ...core.errors import BadInput
from ...core.files import as_unicode
from ..device import launch

_QUIT_KEYS = (ord("q"), 27)
_NO_KEY = 255
_REFRESH = 1 / 60  # each takes a millisecond or more
_WIDEST = 960


class Closed(Exception):
    """The user has closed a window, or pressed Q or Esc in it."""


class Windows:
    def __init__(self) -> None:
        """`BadInput` if none can be opened."""
        self._cv2 = opencv.module()
        self._titles: Dict[str, List[float]] = {}  # with each window's properties when it was opened
        self._refreshed = 0.0
        _check_display()

    def show(self, name: str, picture: np.ndarray) -> None:
        """An RGB picture, in the window of that name."""
        cv2, title = self._cv2, _title(name)
        if title in self._titles:
            self._check_open(title)  # or `imshow` would open it again
        else:
            height, width = picture.shape[:2]
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            cv2.resizeWindow(title, min(width, _WIDEST), height * min(width, _WIDEST) // width)
            self._titles[title] = self._properties(title)
        cv2.imshow(title, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))

    def refresh(self) -> None:
        if self._titles and time.monotonic() - self._refreshed >= _REFRESH:
            self._key(1)
            self._refreshed = time.monotonic()

    def wait_for_key(self) -> None:
        while self._key(50) == _NO_KEY:  # in short waits, between which Ctrl-C is heard
            pass

    def remove(self, name: str) -> None:
        if _title(name) in self._titles:
            self._check_open(_title(name))
            del self._titles[_title(name)]
            self._cv2.destroyWindow(_title(name))

    def _key(self, milliseconds: int) -> int:
        key: int = self._cv2.waitKey(milliseconds) & 0xFF
        if key in _QUIT_KEYS:
            raise Closed
        for title in self._titles:
            self._check_open(title)
        return key

    def _check_open(self, title: str) -> None:
        if any(now < first for now, first in zip(self._properties(title), self._titles[title])):
            raise Closed

    def _properties(self, title: str) -> List[float]:
        """Closing lowers the first in GTK, and the second in Qt."""
        cv2 = self._cv2
        try:
            return [cv2.getWindowProperty(title, which) for which in (cv2.WND_PROP_AUTOSIZE, cv2.WND_PROP_VISIBLE)]
        except cv2.error:  # some versions, for a window that is gone
            return [-1, -1]


def _title(name: str) -> str:
    return "trtfit: " + as_unicode(name).encode("ascii", "backslashreplace").decode()


def _check_display() -> None:
    """Tried in another process, because Qt aborts where it finds no display."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    cure = "Over SSH, log in with `ssh -X`, or use the board's own screen with `export DISPLAY=:0`; or use --draw."
    if not display and sys.platform.startswith("linux"):
        raise BadInput("--show needs a display, and there is none. " + cure)
    command = launch.python_command("commands.windows", "_open_one")
    trial = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if b"not implemented" in trial.stderr:
        raise BadInput(
            "--show needs an OpenCV with windows, and this one is headless. "
            "Replace it: pip uninstall opencv-python-headless && pip install opencv-python"
        )
    if trial.returncode:
        raise BadInput("--show cannot open a window on the display {}. {}".format(display, cure))


def _open_one() -> None:
    opencv.module().namedWindow("trtfit")
