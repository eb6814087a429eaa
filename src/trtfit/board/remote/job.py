"""A build in a session of its own, which goes on when the connection that started it has ended."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, Optional

from ...core.bundle import open_bundle
from ...core.console import note
from ...core.errors import Refused
from ...core.files import remove
from ..building import store
from ..building.pipeline import build_engine
from ..building.records import record_of
from ..building.request import Request
from . import wire

# From the bundle's own trtfit.pyz: the agent's copy goes with its connection.
_START = "import sys; sys.path[0] = sys.argv[1]; from trtfit.board.remote.job import main; main(*sys.argv[2:])"
_BENCH = ("--backend", "tensorrt", "--seconds", "2", "--json")
_BENCH_LIMIT_SECONDS = 300
_VANISHED = "the build was stopped: by `kill`, or by the kernel for lack of memory. Run `deploy` again."


class Job:
    def __init__(self, folder: Path, bundle: Path) -> None:
        self._bundle = bundle
        self._plan, self._pid, self._log, self._result = (
            folder / ("build." + suffix) for suffix in ("plan", "pid", "log", "result")
        )

    @property
    def result(self) -> Dict[str, Any]:
        return store.read_json(self._result)

    def resumes(self, plan: str) -> bool:
        """Whether that build is under way, or has failed with nobody there to be told why."""
        return store.read_json(self._plan).get("key") == plan and (self._running() or "error" in self.result)

    def start(self, plan: str, request: Request, lent: bool) -> None:
        remove(self._result)
        store.write_json(self._plan, {"key": plan, "request": request._asdict(), "lent": lent})
        words = [self._bundle / "trtfit.pyz", self._bundle, self._plan, self._result]
        with self._pid.open("w") as pid, self._log.open("wb") as log:
            fcntl.flock(pid, fcntl.LOCK_EX)  # the process inherits it, and so holds it for just as long as it lives
            process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=dict(os.environ, PYTHONIOENCODING="utf-8"),
                pass_fds=[pid.fileno()],
                start_new_session=True,
            )
            pid.write(str(process.pid))

    def stop(self) -> None:
        remove(self._plan)
        if self._running():
            with self._pid.open() as pid:
                os.killpg(int(pid.read()), signal.SIGKILL)
                fcntl.flock(pid, fcntl.LOCK_SH)

    def follow(self, offset: int) -> Dict[str, Any]:
        """The log's whole lines from `offset` on, and the result once there is one."""
        result = None if self._running() else self.result or {"error": _VANISHED}
        with self._log.open("rb") as log:
            log.seek(offset)
            text = log.read()
        text = text if result else text[: text.rfind(b"\n") + 1]
        if result:
            remove(self._plan)
        return {"text": text.decode("utf-8", "replace"), "offset": offset + len(text), "result": result}

    def _running(self) -> bool:
        with self._pid.open("a+") as pid:
            try:
                fcntl.flock(pid, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def main(bundle: str, plan: str, result: str) -> None:
    given = store.read_json(Path(plan))
    try:
        outcome = _build(Path(bundle), Request(**given["request"]), given["lent"])
    except Exception as error:
        outcome = wire.as_failure(error)
    store.write_json(Path(result), outcome)


def _build(bundle: Path, request: Request, lent: bool) -> Dict[str, Any]:
    try:
        _, engine = build_engine(bundle, request)
    except Refused as error:
        if not lent:
            raise
        note("The other board's engine does not serve here: {}\nBuilding one.".format(str(error).splitlines()[0]))
        _, engine = build_engine(bundle, request, rebuild=True)
    record = record_of(engine.path)
    measurable = open_bundle(bundle).manifest.selection and not engine.variant.consumer
    speed = _frames_a_second(bundle) if measurable else None
    engines = {path.name: record_of(path) for path in (engine.path, engine.fused) if path}
    return {"engines": engines, "record": record, "precision": engine.precision, "fps": speed}


def _frames_a_second(bundle: Path) -> Optional[float]:
    note("Measuring its speed.")
    command = [sys.executable, str(bundle / "trtfit.pyz"), "bench", *_BENCH]
    try:
        figures = subprocess.check_output(command, stderr=subprocess.STDOUT, timeout=_BENCH_LIMIT_SECONDS)
        return float(json.loads(figures.splitlines()[-1])["throughput_fps"])
    except subprocess.CalledProcessError as error:
        reason = b"".join(error.output.splitlines()[-1:]).decode("utf-8", "replace")
    except (subprocess.TimeoutExpired, ValueError):
        reason = "`bench` gave no figures"
    note("Its speed could not be measured: " + reason)
    return None
