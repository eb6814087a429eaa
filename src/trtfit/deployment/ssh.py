"""One connection to a board, through the system's `ssh`. Only a fixed command and the Python's name meet a shell."""

import contextlib
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..board.remote import wire
from ..core.errors import BadInput, Refused
from ..packing.pyz import archive

# It takes trtfit.pyz from its standard input, and runs the agent in that.
_START = (
    'import sys; del sys.path[0]; sys.version_info < (3, 6) and sys.exit("this Python is older than 3.6"); '
    'import tempfile; code = tempfile.NamedTemporaryFile(prefix="trtfit-"); code.write(sys.stdin.buffer.read({})); '
    "code.flush(); sys.path.insert(0, code.name); from trtfit.board.remote.agent import serve; serve()"
)
# Where the user's configuration sets no limit, a dead board would keep `ssh` waiting for minutes or for ever.
_PATIENCE = {"connecttimeout none": "ConnectTimeout=20", "serveraliveinterval 0": "ServerAliveInterval=20"}
_SSH_FAILED = 255


@dataclass(frozen=True)
class Route:
    """How boards are reached."""

    config: Path | None = None
    python: str = "python3"

    def check(self, hosts: list[str]) -> None:
        if not shutil.which("ssh"):
            raise BadInput("there is no `ssh` on this PC. Install OpenSSH's client: sudo apt install openssh-client")
        if self.config and not self.config.is_file():
            raise BadInput(f"{self.config} is not a file. Give --ssh-config one like ~/.ssh/config.")
        for host in hosts:
            # Before OpenSSH 9.6, a ProxyCommand hands the name to a shell unquoted.
            if not re.fullmatch(r"[\w\[:][\w.@:%/\[\]+-]*", host):
                raise BadInput(f"{host!r} is no board's name. Give USER@HOST, or a name from ~/.ssh/config.")
            if host.count(":") == 1 and not host.startswith("ssh://"):
                raise BadInput(f"{host} has a colon. Give a folder with --to, and a port as ssh://USER@HOST:PORT.")

    def command(self, host: str) -> list[str]:
        ssh = ["ssh", "-T", "-o", "RemoteCommand=none", *(["-F", str(self.config)] if self.config else [])]
        settings = subprocess.run([*ssh, "-G", "--", host], stdin=subprocess.DEVNULL, capture_output=True).stdout
        ssh += [f"-o{option}" for unset, option in _PATIENCE.items() if unset.encode() in settings.splitlines()]
        return [*ssh, "--", host, f"{self.quoted_python} -c {shlex.quote(_START.format(len(archive())))}"]

    @property
    def quoted_python(self) -> str:
        home = "~/" if self.python.startswith("~/") else ""
        return home + shlex.quote(self.python.removeprefix(home))


class Connection:
    def __init__(self, route: Route, host: str, on_remark: Callable[[str], None]) -> None:
        """`on_remark` gets what `ssh` and the board's login print as errors."""
        pipe = subprocess.PIPE
        self._route, self._host, self._greeted = route, host, False
        self._process = subprocess.Popen(route.command(host), stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._relay = threading.Thread(target=self._pass_on, args=(on_remark,), daemon=True)
        self._relay.start()

    def greet(self) -> None:
        """Returns once the user has answered any question of `ssh`, and the agent runs."""
        try:
            self._requests.write(archive())
            self._requests.flush()
            wire.receive(self._replies)
        except (EOFError, BrokenPipeError):
            raise self._loss() from None
        self._greeted = True

    def ask(self, do: str, data: bytes = b"", **arguments: Any) -> dict[str, Any]:
        return self.exchange(do, data, **arguments)[0]

    def exchange(self, do: str, data: bytes = b"", **arguments: Any) -> tuple[dict[str, Any], bytes]:
        try:
            wire.send(self._requests, {"do": do, **arguments}, data)
            reply, data = wire.receive(self._replies)
        except (EOFError, BrokenPipeError):
            raise self._loss() from None
        if "error" in reply:
            raise Refused(reply["error"])
        return reply, data

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def _pass_on(self, on_remark: Callable[[str], None]) -> None:
        for line in self._process.stderr or ():
            if line.strip():
                on_remark(line.decode(errors="replace").rstrip())

    def _loss(self) -> Refused:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._relay.join(1)  # its last words come first
        if self._greeted:
            return Refused("the connection was lost. A build there goes on; run `deploy` again to pick up from here.")
        if self._process.returncode == _SSH_FAILED:
            return Refused(f"`ssh` could not log in. See that `ssh {shlex.quote(self._host)}` works.")
        return Refused(f"{self._route.python} did not start there. Name the Python that has TensorRT with --python.")
