"""Copies a frame's rows on several cores. One core takes as long over a 720p frame as a small network takes to run."""

import functools
import os
import queue
import threading
from typing import Any, Optional

import numpy as np

_MOST_THREADS = 3  # more take longer to wake than they save
_WORTH_SHARING = 1 << 20  # bytes


def copy_rows(source: np.ndarray, rows: Optional[np.ndarray], to: np.ndarray) -> None:
    """Fills `to` with the `rows` of `source`, or with all of them."""
    threads = _thread_count() if to.nbytes >= _WORTH_SHARING else 1
    share = len(to) // (threads + 1) if threads > 1 else 0  # the caller starts first, so it takes two shares
    pending = [threading.Lock() for _ in range(threads - 1)]
    for number, done in enumerate(pending):
        done.acquire()
        _helpers().put((source, rows, to, slice(number * share, (number + 1) * share), done))
    try:
        _copy(source, rows, to, slice(len(pending) * share, None))
    finally:
        for done in pending:
            done.acquire()


def _copy(source: np.ndarray, rows: Optional[np.ndarray], to: np.ndarray, part: slice) -> None:
    if rows is None:
        np.copyto(to[part], source[part])
    else:
        source.take(rows[part], 0, to[part], "clip")  # the default mode copies twice


@functools.lru_cache(maxsize=None)
def _thread_count() -> int:
    """Half of the cores stay free for the rest of the program."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return max(1, min(_MOST_THREADS, cores // 2))


@functools.lru_cache(maxsize=None)
def _helpers() -> Any:
    tasks: Any = getattr(queue, "SimpleQueue", queue.Queue)()  # the faster one came with Python 3.7
    for _ in range(_thread_count() - 1):
        threading.Thread(target=_serve, args=(tasks,), name="trtfit-copy", daemon=True).start()
    return tasks


def _serve(tasks: Any) -> None:
    while True:
        _do(*tasks.get())


def _do(source: np.ndarray, rows: Optional[np.ndarray], to: np.ndarray, part: slice, done: Any) -> None:
    try:
        _copy(source, rows, to, part)
    finally:
        done.release()
