"""Copies a frame's rows on several cores. One core takes as long over a 720p frame as a small network takes to run."""

import ctypes
import functools
import os
import pkgutil
import subprocess
import tempfile
from ctypes import c_int, c_ssize_t, c_void_p
from typing import Any, Optional

import numpy as np

from ..device import machine

_MOST_THREADS = 8
_WORTH_SHARING = 1 << 19  # bytes
_COMPILE = ("cc", "-std=c11", "-O2", "-shared", "-fPIC", "-pthread", "-x", "c", "-", "-o")


def copy_rows(source: np.ndarray, rows: Optional[np.ndarray], to: np.ndarray) -> None:
    """Fills the contiguous `to` with the `rows` (of type `np.intp`) of `source`, or with all of them."""
    shared = helpers() if to.nbytes >= _WORTH_SHARING and source.strides[1:] == to.strides[1:] else None
    if shared:
        chosen = None if rows is None else rows.ctypes.data
        if shared(to.ctypes.data, source.ctypes.data, chosen, len(to), source.strides[0], to.strides[0]):
            return
    if rows is None:
        np.copyto(to, source)
    else:
        source.take(rows, 0, to, "clip")  # the default mode copies twice


@functools.lru_cache(maxsize=None)
def helpers() -> Any:
    """`copy_rows` of copying.c, with its threads started; None without spare cores or a C compiler.

    It is compiled anew in each process: a library kept in the bundle would be code run from a model's files.
    """
    threads = _thread_count()
    if threads < 2:
        return None
    try:
        with tempfile.TemporaryDirectory(prefix="trtfit-") as folder:
            path, source = os.path.join(folder, "copying.so"), pkgutil.get_data(__name__, "copying.c")
            quiet = subprocess.DEVNULL
            subprocess.run(_COMPILE + (path,), input=source, stdout=quiet, stderr=quiet, timeout=20, check=True)
            library = ctypes.CDLL(path)
    except (OSError, subprocess.SubprocessError):
        return None
    library.start_helpers(threads - 1)
    library.copy_rows.argtypes = c_void_p, c_void_p, c_void_p, c_int, c_ssize_t, c_ssize_t
    return library.copy_rows


def _thread_count() -> int:
    """Half of the cores stay free for the rest of the program."""
    return min(_MOST_THREADS, machine.cores() // 2)
