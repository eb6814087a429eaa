"""Starts and ends a decoder's process, and says why it has ended."""

import json
import os
import re
import signal
import subprocess
import tempfile
from typing import Optional

from ...device import launch
from .addresses import Way
from .decoder import VERDICT, Job
from .handover import Receiver

SECONDS_TO_OPEN, SECONDS_OF_SILENCE = 20, 10
_SECONDS_TO_LET_GO = 2  # a CSI camera whose reader is killed may need its daemon restarted
# The log is never shown, as it may hold the password in any spelling.
_CAUSES = (
    (r"(error|failed:) 40[13]|reported: (Unauthorized|Forbidden)", "it refuses the user name or the password"),
    (r"(error|failed:) 404|reported: Not [Ff]ound", "it has no stream at this path"),
    (r"Connection refused", "nothing listens at its address and port"),
    (r"Failed to resolve hostname", "its host name is unknown"),
    (r"No route to host|Network is unreachable", "its host cannot be reached"),
    (r'no element "([\w-]+)"', r"GStreamer has no element \1"),
    (r'no property "([\w-]+)"', r"its pipeline sets the unknown property \1"),
    (r"could not link ([\w-]+) to ([\w-]+)", r"GStreamer cannot link \1 to \2"),
    (r"No cameras available|Invalid camera device", "the Jetson sees no such sensor"),
    (r"Failed to create CaptureSession|(?:is|resource) busy", "another program uses it"),
    (r"Connecting to nvargus-daemon failed", "nvargus-daemon does not answer"),
)


class Decoding:
    def __init__(self, way: Way, live: bool) -> None:
        self.frames = Receiver()
        self._log, self._said = tempfile.TemporaryFile(), ""  # noqa: SIM115 (`close` closes it)
        job = Job(way.target, way.backend, live, self.frames.for_sender, SECONDS_TO_OPEN, SECONDS_OF_SILENCE)
        self._process = subprocess.Popen(
            launch.python_command("runtime.cameras.decoder", "main", json.dumps(job)),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=job.descriptors,
            env=dict(os.environ, OPENBLAS_NUM_THREADS="1", LANGUAGE="en"),
            start_new_session=True,  # Ctrl-C is for this process, which then ends that one
        )
        self.frames.sender_started()

    def close(self) -> None:
        self.frames.close()
        try:
            self._process.wait(_SECONDS_TO_LET_GO)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if not self._log.closed:
            with self._log:
                self._log.seek(0)
                self._said = self._log.read().decode("utf-8", "replace")

    def verdict(self) -> Optional[str]:
        """After `close`: the decoder's own refusal, if it made one."""
        _, found, rest = self._said.rpartition(VERDICT)
        return str(json.loads(rest.splitlines()[0])) if found else None

    def cause(self, gave_frames: bool) -> Optional[str]:
        """After `close`: what went wrong, if that is known."""
        for pattern, cause in () if gave_frames else _CAUSES:
            match = re.search(pattern, self._said)
            if match:
                return match.expand(cause)
        status = self._process.returncode
        if status == -signal.SIGALRM:
            return "it sent no frame for {} s".format(SECONDS_OF_SILENCE if gave_frames else SECONDS_TO_OPEN)
        return "its decoder ended with " + launch.ending(status) if status else None
