"""Runs one job in a child process, shows how it fares, and stops it before the kernel has to."""

import contextlib
import json
import os
import pickle
import selectors
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

from ..device import memory
from ..device.gauges import Gauge
from ..device.launch import ending, python_command
from ..device.machine import read
from .buildlog import Digest, LogFile
from .progress import Progress

POLL_SECONDS = 0.02
SAMPLE_SECONDS = 1.0
QUIET_SECONDS = 15.0  # with no sign of work for this long, the status line says "stalled"
STALL_SECONDS = 600.0  # and after this long the child is stopped
THRASH_SECONDS = 120.0  # how long a build that lives on swap may go without a word
SWAPPING_PAGES = 256  # a second


class Failure(NamedTuple):
    kind: str  # "memory", "tactic", "parse", "build", "wrong", "crash", "stall", "disk" or "refused"
    reason: str
    phase: str = ""
    errors: List[str] = []  # TensorRT's own lines
    log: str = ""  # the end of the log, without its chatter
    skipped: bool = False  # the memory that lacked was for a layer's tactics


class Outcome(NamedTuple):
    result: Dict[str, Any]
    failure: Optional[Failure]
    peak_mb: int


class Supervisor:
    def __init__(self, progress: Progress, meter: memory.Meter, gauge: Gauge) -> None:
        self.progress, self.meter, self.gauge = progress, meter, gauge
        self.log = LogFile(None)

    def tell(self, text: str) -> None:
        self.progress.note(text)
        self.log.remark(text)

    def run(self, job: Any, frugal: bool = False) -> Outcome:
        environment = dict({"CUDA_MODULE_LOADING": "LAZY"}, **os.environ)
        environment["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would set a buffer aside for every core
        if frugal:  # freed blocks go back to the system at once
            environment.update(MALLOC_ARENA_MAX="1", MALLOC_MMAP_THRESHOLD_="65536", MALLOC_TRIM_THRESHOLD_="65536")
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as events, open(writer, "wb") as theirs:
            child = subprocess.Popen(
                python_command("building.child", "main", str(writer), str(os.getpid())),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writer],
                env=environment,
                start_new_session=True,
            )
            with child:
                try:
                    theirs.close()
                    assert child.stdin is not None
                    with contextlib.suppress(BrokenPipeError):
                        child.stdin.write(pickle.dumps(job))
                    child.stdin.close()
                    return _Watch(self, child).until_done(events)
                finally:
                    _kill(child)


class Activity:
    """Tells work from waiting, by the child's CPU time and output, the GPU's load and the traffic to swap."""

    def __init__(self, pid: int, now: float) -> None:
        self.state = "starting"
        self.idle_seconds = 0.0
        self._pid, self._time = pid, now
        self._cpu, self._swapped = 0, memory.pages_swapped()

    def sample(self, now: float, spoke: bool, gpu_load: Optional[int], swapped: int) -> None:
        fields = read(Path("/proc/{}/stat".format(self._pid))).rpartition(")")[2].split()
        cpu = sum(map(int, fields[11:15]))  # in ticks of 10 ms, its children's included
        # A process that was suspended along with this one has not been stalling meanwhile.
        seconds = min(now - self._time, 5 * SAMPLE_SECONDS)
        stopped = fields[:1] == ["T"]
        if swapped - self._swapped > SWAPPING_PAGES * seconds and not stopped:
            state = "swapping"
        elif (gpu_load or 0) >= 10 and not stopped:
            state = "busy on the GPU"
        elif spoke or cpu - self._cpu > 2 * seconds or not fields:
            state = "busy on the CPU"
        else:
            state = "reading the disk" if fields[0] == "D" else "waiting"
        self.idle_seconds = self.idle_seconds + seconds if state in ("waiting", "reading the disk") else 0.0
        self.state = "stalled for {:.0f} s".format(self.idle_seconds) if self.idle_seconds >= QUIET_SECONDS else state
        self._time, self._cpu, self._swapped = now, cpu, swapped


class _Watch:
    """One child, from its start to its end."""

    def __init__(self, supervisor: Supervisor, child: "subprocess.Popen[bytes]") -> None:
        self._supervisor, self._child = supervisor, child
        self._digest = Digest()
        self._activity = Activity(child.pid, time.monotonic())
        self._phase = supervisor.progress.phase
        self._step = ""
        self._result: Optional[Dict[str, Any]] = None
        self._failure: Optional[Failure] = None
        self._peak = 0
        self._gpu_before = supervisor.meter.shared_with_gpu()
        self._spoke = False
        self._last_well = time.monotonic()

    def until_done(self, events: Any) -> Outcome:
        assert self._child.stdout is not None
        rests = {events.fileno(): b"", self._child.stdout.fileno(): b""}
        polled = sampled = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(events, selectors.EVENT_READ, self._on_event)
            selector.register(self._child.stdout, selectors.EVENT_READ, self._on_line)
            while selector.get_map():
                for key, _ in selector.select(POLL_SECONDS):
                    data = os.read(key.fd, 1 << 16)
                    if key.fileobj is not events:
                        self._supervisor.log.write(data)
                    if not data:
                        selector.unregister(key.fileobj)
                    *lines, rests[key.fd] = (rests[key.fd] + (data or b"\n")).split(b"\n")
                    for line in filter(None, lines):
                        key.data(line.decode("utf-8", "replace"))
                    self._spoke = True
                now = time.monotonic()
                if now - polled >= POLL_SECONDS:
                    polled = now
                    self._guard(now)
                if now - sampled >= SAMPLE_SECONDS:
                    sampled = now
                    self._sample(now)
        return self._outcome(self._child.wait())

    def _on_line(self, line: str) -> None:
        self._digest.read(line)

    def _on_event(self, line: str) -> None:
        event = json.loads(line)
        if "phase" in event:
            self._phase, self._step = event["phase"], ""
            self._supervisor.progress.enter(self._phase)
        elif "step" in event:
            name, done, total = event["step"]
            self._step = "{}/{} {}".format(done, total, name)
        elif "note" in event:
            self._supervisor.tell(event["note"])
        elif "result" in event:
            self._result = event["result"]
        elif self._failure is None:
            self._failure = Failure(*event["failure"])

    def _used(self) -> int:
        """On a Jetson, what the GPU has taken since the child began counts as the child's."""
        return memory.resident(self._child.pid) + max(self._supervisor.meter.shared_with_gpu() - self._gpu_before, 0)

    def _guard(self, now: float) -> None:
        used = self._used()
        self._peak = max(self._peak, used)
        rooms = self._supervisor.meter.rooms(used)
        short = [room for room in rooms if room.spare < 0]
        if not short or self._spoke:
            self._last_well = now
        for room in short:
            if room.spare + room.swappable < 0 or now - self._last_well > THRASH_SECONDS:
                reason = "stopped with {} MB left of {} ({} MB)".format(max(room.available, 0), room.name, room.total)
                self._stop("memory", reason)

    def _sample(self, now: float) -> None:
        load = self._supervisor.gauge.latest().gpu_load
        self._activity.sample(now, self._spoke, load, memory.pages_swapped())
        self._spoke = False
        used = self._used()
        room = self._supervisor.meter.tightest(used)
        parts = [
            self._step or self._digest.status,
            self._activity.state,
            "" if load is None else "GPU {}%".format(load),
            "{} MB".format(used) + (" + {} free".format(room.available) if room else ""),
        ]
        self._supervisor.progress.detail = ", ".join(filter(None, parts))
        if self._activity.idle_seconds >= STALL_SECONDS:
            self._stop("stall", "stopped after {:.0f} s with no sign of work".format(self._activity.idle_seconds))

    def _stop(self, kind: str, reason: str) -> None:
        if self._failure is None and self._result is None:
            self._failure = Failure(kind, reason)
        _kill(self._child)

    def _outcome(self, status: int) -> Outcome:
        if self._result is not None:
            return Outcome(self._result, None, self._peak)
        if self._failure is not None:
            kind, reason = self._failure[:2]
        elif status == -signal.SIGKILL:
            kind, reason = "memory", "killed at {} MB, as the kernel does when memory runs out".format(self._peak)
        else:
            kind, reason = "crash", "TensorRT's process ended with " + ending(status)
        if kind in ("parse", "build", "crash", "refused"):
            if self._digest.lacks_memory(reason):
                kind, reason = "memory", "TensorRT could not allocate memory"
            elif self._digest.lacks_tactic():
                kind, reason = "tactic", "TensorRT found no kernel for a layer"
        failure = Failure(kind, reason, self._phase, list(self._digest.errors), "\n".join(self._digest.tail))
        return Outcome({}, failure._replace(skipped=self._digest.skipped_every_tactic()), self._peak)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    if child.returncode is None:  # once it is reaped, its number may be another process's
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
