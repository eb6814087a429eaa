"""Boards for `deploy`, each a home folder and an environment on this machine. It runs on Python 3.6 too.

They are reached through a real sshd, or through an `ssh` that runs its command on the spot.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import trtfit
from support.build_rig import Rig
from support.sample import PICTURE, assert_finds_the_shapes
from support.sshd import Sshd

BOARD_PYTHON = os.environ.get("TRTFIT_TEST_BOARD_PYTHON", sys.executable)
_TESTS, _SOURCE = Path(__file__).parents[1], Path(trtfit.__file__).parents[1]
_GREETING = "Welcome, as a login script may say"
_LOGIN = """\
cd {folder}/"$BOARD"/home || exit 255
. ../environment
printf '{greeting}'
exec sh -c "$SSH_ORIGINAL_COMMAND"
"""
_SSH = """\
#!/bin/sh
case " $* " in *" -G "*) exit ;; *" -- "*) while [ "$1" != -- ]; do shift; done; shift ;; esac
board=${{1#*@}}
shift
exec env -i PATH="$PATH" BOARD="$board" SSH_ORIGINAL_COMMAND="$*" sh {login}
"""
_COMPUTING = "import sys\nfrom support.computing_tensorrt import install\ninstall(sys.modules[__name__], {!r}, {!r})\n"


class Board(Rig):
    """With the scripted TensorRT, or with the one that computes."""

    def __init__(self, folder, computes=False, python=BOARD_PYTHON, **script):
        super().__init__(folder)
        self.home = folder / "home"
        self.script(**script)
        _write_program(self.stage / "python3", f'#!/bin/sh\nexec {shlex.quote(python)} "$@"\n')
        if computes:
            (self.stage / "tensorrt.py").write_text(_COMPUTING.format(str(self.stage), sys.executable))
            (self.stage / "sitecustomize.py").write_text("import support.computing_cuda\n")


class Fleet:
    def __init__(self, folder, real_sshd=False, python=sys.executable):
        self.folder, self.pc, self._python = folder, folder / "pc", python
        (self.pc / "bin").mkdir(parents=True)
        login = folder / "login"
        login.write_text(_LOGIN.format(folder=shlex.quote(str(folder)), greeting=_GREETING))
        self.sshd = Sshd(folder / "sshd", login) if real_sshd else None
        if not self.sshd:
            _write_program(self.pc / "bin" / "ssh", _SSH.format(login=shlex.quote(str(login))))
        paths = [self.sshd.path if self.sshd else str(self.pc / "bin"), os.path.dirname(python), os.environ["PATH"]]
        self.environment = dict(os.environ, PATH=os.pathsep.join(paths), PYTHONPATH=str(_SOURCE))

    def add(self, name, **environment):
        """A board with nothing but these variables. It has no locale, as over SSH a real one often has not."""
        (self.folder / name / "home").mkdir(parents=True)
        environment = dict(environment, HOME=self.folder / name / "home")
        lines = [f"export {key}={shlex.quote(str(value))}\n" for key, value in environment.items()]
        (self.folder / name / "environment").write_text("".join(lines), encoding="utf-8")
        with (self.pc / "ssh config").open("a") as config:
            config.write(self.sshd.config_for(name) if self.sshd else "")
        return environment["HOME"]

    def board(self, name, **script):
        board = Board(self.folder / name, **script)
        self.add(name, PATH=f"{board.stage}:/usr/bin:/bin", PYTHONPATH=f"{board.stage}:{_TESTS}")
        return board

    def start(self, *words, **options):
        command = [self._python, "-m", "trtfit", "deploy", "--ssh-config", "ssh config", *map(str, words)]
        options = dict({"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}, **options)
        return subprocess.Popen(command, cwd=str(self.pc), env=self.environment, encoding="utf-8", **options)

    def finish(self, process, seconds=120):
        out, err = process.communicate(timeout=seconds)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def deploy(self, *words):
        return self.finish(self.start(*words))

    def ssh(self, board, command):
        """What the command prints there."""
        words = ["ssh", "-F", "ssh config", "--", board, command.encode()]
        printed = subprocess.check_output(words, cwd=str(self.pc), env=self.environment, encoding="utf-8")
        return printed.replace(_GREETING, "", 1)

    def assert_serves_the_sample(self, result, board, folder, python="python3"):
        """Through the command in the table, and through a program that has only the engine and its description."""
        *_, state, speed, command = row_of(result, board)
        assert state == "proved" and float(speed) > 0, result.stderr
        picture = shlex.quote(str(PICTURE))
        printed = self.ssh(board, command.replace("PICTURE", picture) + " --json")
        assert_finds_the_shapes(json.loads(printed)["detections"])
        words = map(shlex.quote, [python, str(_TESTS / "support" / "outside_program.py"), str(folder)])
        assert_finds_the_shapes(json.loads(self.ssh(board, " ".join([*words, picture]))))

    def close(self):
        """Also ends the builds that a failed test has left, which are made to outlive their connection."""
        if self.sshd:
            self.sshd.close()
        for pid in self.folder.rglob("build.pid"):
            with contextlib.suppress(OSError):
                if str(self.folder).encode() in Path("/proc", pid.read_text(), "cmdline").read_bytes():
                    os.killpg(int(pid.read_text()), signal.SIGKILL)


def row_of(result, board):
    """The cells of that board's row in the last table."""
    (line,) = [line for line in result.stdout.splitlines() if line.startswith(board + "  ")]
    return [cell.strip() for cell in line.split("  ") if cell.strip()]


def _write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)
