"""TensorFlow in a process of its own, so that its memory is bounded and given back, and its crashes stay there."""

import contextlib
import importlib.util
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path
from typing import IO, Any

from ...core.console import note
from ...core.errors import BadInput, Refused, TrtfitError
from ...core.files import MB
from .messages import Convert, Run, Stage

MEMORY_VARIABLE = "TRTFIT_TENSORFLOW_MEMORY_MB"
MAX_SECONDS = 1800
_REPORT_EVERY = 15  # seconds
_PACKAGES = ("tensorflow", "tf2onnx", "psutil")
# Not `-m`, which would let Python files in the current folder, beside a downloaded model, shadow real modules.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.worker import serve; serve()"
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # the same arithmetic on every CPU
}


def require_extra() -> None:
    specs = {name: importlib.util.find_spec(name) for name in _PACKAGES}
    # A mere folder of that name is found too, but has no origin.
    if missing := [name for name, spec in specs.items() if spec is None or spec.origin is None]:
        raise BadInput(
            f"reading TensorFlow files needs packages that are not installed ({', '.join(missing)}). In trtfit's "
            'folder, run:\n    pip install ".[tensorflow]"'
        )


class Child:
    """Ends with `close`, or when nothing refers to it any more."""

    def __init__(self, model_bytes: int) -> None:
        import psutil

        self._limit = _memory_limit(model_bytes, psutil.virtual_memory().available)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _ENVIRONMENT,
        )
        self.close = weakref.finalize(self, _end, self._process, self._log)
        self._gauge = psutil.Process(self._process.pid)
        self._replies: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=_listen, args=(self._process.stdout, self._replies), daemon=True).start()

    def ask(self, request: Convert | Run) -> Any:
        """The reply. After any error the process is gone."""
        try:
            assert self._process.stdin is not None
            with contextlib.suppress(BrokenPipeError):  # the listener reports its end
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
            return self._await()
        except BaseException:
            self.close()
            raise

    def _await(self) -> Any:
        doing = "running the model"
        started = reported = time.monotonic()
        while True:
            held, now = self._held(), time.monotonic()
            if held > self._limit:
                raise Refused(
                    f"TensorFlow went over its limit of {self._limit // MB} MB while {doing}, and was stopped. "
                    f"Convert on a machine with more free memory, or set {MEMORY_VARIABLE}."
                )
            if now - started > MAX_SECONDS:
                raise Refused(f"TensorFlow was still {doing} after {MAX_SECONDS // 60} minutes, and was stopped.")
            if now - reported > _REPORT_EVERY:
                note(f"TensorFlow: still {doing} ({now - started:.0f} s, {held // MB} MB)")
                reported = now
            try:
                reply = self._replies.get(timeout=0.05)
            except queue.Empty:
                continue
            if isinstance(reply, Stage):
                doing, reported = reply.doing, now
                note(f"TensorFlow: {doing}")
            elif isinstance(reply, TrtfitError):
                raise reply
            elif reply is None:
                raise Refused(f"TensorFlow's process ended while {doing}: {self._last_words()}")
            else:
                return reply

    def _held(self) -> int:
        import psutil

        try:
            return int(self._gauge.memory_info().rss)
        except psutil.Error:
            return 0

    def _last_words(self) -> str:
        code = self._process.wait()
        if code == -9:
            return "it was killed, most likely for lack of memory. Convert on a machine with more."
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2000, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"{lines[-1] if lines else 'no message'} (exit code {code}). Check that `import tensorflow` works."


def model_bytes(file: Path, saved_model: bool) -> int:
    parts = [file, *(file.parent.glob("variables/*") if saved_model else ())]
    return sum(part.stat().st_size for part in parts)


def _memory_limit(model_bytes: int, available: int) -> int:
    chosen = os.environ.get(MEMORY_VARIABLE, "").strip()
    if not chosen:
        return min(4096 * MB + 20 * model_bytes, int(0.9 * available))
    if not (chosen.isdecimal() and len(chosen) < 10):
        raise BadInput(f"{MEMORY_VARIABLE} is {chosen!r}. Set it to a number of megabytes, such as 8000.")
    return int(chosen) * MB


def _listen(stream: IO[bytes], replies: "queue.Queue[Any]") -> None:
    with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(stream))
    replies.put(None)


def _end(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    log.close()
    if process.stdin:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
