"""One board, as the PC sees it through the steps of a deployment."""

import contextlib
import io
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..board.building.request import Request
from ..board.remote.wire import CHUNK, as_failure
from ..core.errors import Refused, TrtfitError
from ..core.files import MB, as_unicode
from .display import Display
from .parcel import Parcel
from .ssh import Connection, Route

_POLL_SECONDS = 0.1
_REPORT_SECONDS = 2
_STATUS = re.compile(r"\[[0-9]+:[0-9]{2}\] ")


class Kind(NamedTuple):
    """What `convert` needs to know of a board."""

    target: str
    board: str | None


class Loan(NamedTuple):
    """The engines that one board has built and proved, for its twins."""

    lender: str
    result: dict[str, Any]
    folder: Path  # holds them by their numbers


class Machine:
    _connection: Connection
    parcel: Parcel

    def __init__(self, name: str, route: Route, display: Display) -> None:
        self.name, self._route, self._display = name, route, display
        self.kind: Kind | None = None
        self.twins = ""  # the same for boards that can run each other's engines
        self.folder = ""
        self.ahead = False  # it has its engine, or is building it
        self.result: dict[str, Any] = {}
        self.installed = False
        self.failure: TrtfitError | None = None

    @property
    def proved(self) -> bool:
        return bool(self.result) and not self.result["record"]["unproved"]

    @property
    def command(self) -> str:
        """What to type on the board next."""
        manifest, folder = self.parcel.bundle.manifest, self.folder
        if manifest.commands:
            return f"cd {shlex.quote(folder)}"
        if manifest.selection:
            return f"{self._route.quoted_python} {shlex.quote(folder + '/trtfit.pyz')} run PICTURE"
        return f"# no detector: trtfit.load({folder!r}) gives its raw outputs"

    @contextlib.contextmanager
    def failing_alone(self) -> Iterator[None]:
        try:
            yield
        except (TrtfitError, OSError) as error:
            self.failure = Refused(as_failure(error)["error"])
            self._tell(f"error: {self.failure}")
        finally:
            self._display.status(self.name)

    def connect(self, closing: contextlib.ExitStack) -> None:
        self._connection = Connection(self._route, self.name, self._tell)
        closing.callback(self._connection.close)
        self._connection.greet()

    def examine(self) -> None:
        self._display.status(self.name, "examining it")
        found = self._connection.ask("examine")
        self.kind, self.twins = Kind(found["target"], found["board"]), found["twins"]
        self._tell(f"{found['title']}.")

    def stage(self, folder: str, request: Request) -> None:
        self._display.status(self.name, "comparing its files")
        opened = self._connection.ask("open", folder=folder, files=self.parcel.checksums, request=request._asdict())
        self.folder = as_unicode(opened["folder"])
        lacking = self._connection.ask("lacking")
        sent = sum(self._send(checksum, self.parcel.contents[checksum], start) for checksum, start in lacking.items())
        self._tell(f"Copied {len(lacking)} of {len(self.parcel.contents)} files, {sent / MB:.1f} MB.")
        self.ahead = self._connection.ask("assemble")["ahead"]

    def build(self, loan: Loan | None) -> None:
        if loan:
            self._tell(f"Taking the engine that {loan.lender} built, to prove it here.")
            for number, checksum in enumerate(record["sha256"] for record in loan.result["engines"].values()):
                self._send(
                    checksum,
                    loan.folder / f"engine {number + 1}",
                    self._connection.ask("received", checksum=checksum)["bytes"],
                )
        if self._connection.ask("start", lent=loan and loan.result)["resumed"]:
            self._tell("Picking up the build that an earlier `deploy` started.")
        result = self._follow()
        if "error" in result:
            pyz = shlex.quote(f"{self.folder}/.deploy/bundle/trtfit.pyz")
            raise Refused(result["error"].replace("`trtfit doctor`", f"`{self._route.quoted_python} {pyz} doctor`"))
        self.result = result

    def lend(self, folder: Path) -> Loan:
        self._display.status(self.name, "fetching its engine for the boards like it")
        for number, name in enumerate(self.result["engines"]):
            with (folder / f"engine {number + 1}").open("wb") as file:
                while data := self._connection.exchange("get", engine=name, offset=file.tell())[1]:
                    file.write(data)
        return Loan(self.name, self.result, folder)

    def install(self) -> None:
        self.installed = self._connection.ask("install")["installed"]
        if not self.installed:
            self._tell(f"The engine is NOT PROVED, so {self.folder} stays as it is. To try it, give --to a new folder.")
        else:
            self._tell(f"The bundle is in {self.folder}.")

    def _send(self, checksum: str, content: Path | bytes, start: int) -> int:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            size, reported, last = file.seek(0, io.SEEK_END), time.monotonic(), False
            file.seek(start)
            while not last:
                data = file.read(CHUNK)
                last = len(data) < CHUNK
                self._connection.ask("put", data, checksum=checksum, last=last)
                if isinstance(content, Path) and time.monotonic() - reported > _REPORT_SECONDS:
                    reported = time.monotonic()
                    self._display.status(self.name, f"copying {content.name}, {file.tell() // MB} of {size // MB} MB")
        return size - start

    def _follow(self) -> dict[str, Any]:
        offset = 0
        while True:
            news = self._connection.ask("follow", offset=offset)
            offset, lines = news["offset"], news["text"].splitlines()
            for line in lines:
                if not _STATUS.match(line):
                    self._tell(line)
            if lines and _STATUS.match(lines[-1]):  # the earlier ones are out of date
                self._display.status(self.name, lines[-1])
            if news["result"]:
                return news["result"]
            time.sleep(_POLL_SECONDS)

    def _tell(self, text: str) -> None:
        self._display.tell(self.name, text)
