"""Starts a function of this package in a fresh Python."""

import os
import signal
import sys
from typing import List

_PACKAGE = __name__.rsplit(".", 2)[0]


def python_command(module: str, function: str, *arguments: str) -> List[str]:
    """The child finds its modules where this process does, which may be inside a zip."""
    end = 1 + len(arguments)
    code = "import sys; sys.path[:] = sys.argv[{0}:]; from {1}.{2} import {3}; {3}(*sys.argv[1:{0}])"
    paths = [os.path.abspath(path) for path in sys.path]
    return [sys.executable, "-c", code.format(end, _PACKAGE, module, function), *arguments, *paths]


def ending(status: int) -> str:
    """A process's return code, in words."""
    names = {-number.value: "signal " + number.name for number in signal.Signals}
    return names.get(status, "status {}".format(status))
