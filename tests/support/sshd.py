"""A real sshd on the loopback address, behind a relay that can cut its connections. It runs on Python 3.6 too.

$TRTFIT_TEST_SSH names a folder with `ssh`, `sshd` and `ssh-keygen`. Without it the system's are used, if they work.
"""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import threading

import pytest

from support.build_rig import wait_for

_SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey "{folder}/host"
AuthorizedKeysFile "{folder}/user.pub"
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
PermitUserRC no
AcceptEnv BOARD
ForceCommand exec sh '{login}'
"""
_CLIENT = """\
Host {name}
  HostName 127.0.0.1
  Port {port}
  User {user}
  SetEnv BOARD={name}
  IdentityFile "{folder}/user"
  IdentitiesOnly yes
  BatchMode yes
  KexAlgorithms curve25519-sha256
  HostKeyAlias board
  UserKnownHostsFile "{folder}/known_hosts"
  StrictHostKeyChecking yes
"""


class Sshd:
    def __init__(self, folder, login):
        """The script `login` runs in place of the user's shell, with the board's name in $BOARD."""
        self.folder, named = folder, os.environ.get("TRTFIT_TEST_SSH")
        self.path = os.path.abspath(named) if named else os.environ["PATH"] + os.pathsep + "/usr/sbin"
        give_up = pytest.fail if named else pytest.skip
        programs = {name: shutil.which(name, path=self.path) for name in ("ssh", "sshd", "ssh-keygen")}
        if not all(programs.values()):
            give_up("needs OpenSSH's client and server, which .ci/sshd installs")
        folder.mkdir()
        for key in ("host", "user"):
            command = [programs["ssh-keygen"], "-q", "-t", "ed25519", "-N", "", "-f", str(folder / key)]
            subprocess.run(command, check=True)
        (folder / "known_hosts").write_text("board " + (folder / "host.pub").read_text())
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        (folder / "sshd_config").write_text(_SERVER.format(port=self._port, folder=folder, login=login))
        log = folder / "sshd.log"
        with log.open("wb") as file:
            command = [programs["sshd"], "-D", "-e", "-f", str(folder / "sshd_config")]
            self._process = subprocess.Popen(command, stderr=file, start_new_session=True)
        wait_for(lambda: "listening" in log.read_text() or self._process.poll() is not None)
        if self._process.poll() is not None:
            give_up("sshd does not start here; .ci/sshd sets it up: " + log.read_text())
        self.uploaded, self.cut_after, self._sockets = 0, None, []
        self._relay = socket.socket()
        self._relay.bind(("127.0.0.1", 0))
        self._relay.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def config_for(self, name):
        return _CLIENT.format(name=name, port=self._relay.getsockname()[1], user=getpass.getuser(), folder=self.folder)

    def cut(self):
        while self._sockets:
            _hang_up(self._sockets.pop())

    def close(self):
        _hang_up(self._relay)
        self.cut()
        self._process.terminate()
        self._process.wait()

    def _accept(self):
        with contextlib.suppress(OSError), self._relay:
            while True:
                near = self._relay.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, upward):
        with contextlib.suppress(OSError):
            for data in iter(lambda: source.recv(1 << 16), b""):
                sink.sendall(data)
                self.uploaded += len(data) * upward
                if self.cut_after and self.uploaded > self.cut_after:
                    self.cut_after = None
                    self.cut()
        _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
