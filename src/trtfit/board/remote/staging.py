"""The folder `.deploy` inside the destination, where a new bundle arrives and is built while the old one still works.

    files/    each file under its SHA-256, or as much of it as has come
    bundle/   the new bundle, made of links to those
    build.*   the build's plan, process, log and result
    owner     the connection that came last

Each step can be taken again, so a later connection goes on from wherever an earlier one was cut.
"""

import contextlib
import errno
import os
import shutil
import uuid
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

from ...core.bundle import ENGINES, MANIFEST, open_bundle, sha256
from ...core.bundle import manifest as manifests
from ...core.errors import Refused
from ...core.files import as_path, remove
from ..building import store
from ..building.delivery import link
from ..building.host import Host
from ..building.inventory import stored_engines
from ..building.pipeline import has_engine
from ..building.request import Request
from ..building.source import Source
from . import installing, wire
from .job import Job

_NAME = ".deploy"
_OF_THE_BUILD = ("key", "request", "sha256", "graph", "fell_back", "multiprocessors")  # and nothing of its proof


class Staging:
    def __init__(self, host: Host, folder: str, files: Dict[str, str], request: Dict[str, Any]) -> None:
        """`files` has the SHA-256 of each of the bundle's, by its name."""
        self.folder = as_path(os.path.expanduser(folder)).absolute()
        self._host, self._files, self._request = host, files, Request(**request)
        self._root = self.folder / _NAME
        self._store, self._bundle = self._root / "files", self._root / "bundle"
        self._job, self._token = Job(self._root, self._bundle), uuid.uuid4().hex
        self._plan, self._resumed = "", False
        held = {path.name for path in self.folder.glob("*")} - {ENGINES}
        if self.folder.is_file() or (held and not held & {MANIFEST, _NAME}):
            raise Refused("{} is in use, and is no bundle. Give --to a new folder.".format(self.folder))
        installing.refuse_loss(self.folder, files)
        with self._writing(), store.locked(self._root / "owner"):
            self._store.mkdir(exist_ok=True)
            store.write_json(self._root / "owner", {"token": self._token})

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """The last connection wins, since a board can take hours to notice that an earlier one is dead."""
        with store.locked(self._root / "owner") if self._root.exists() else contextlib.ExitStack():
            if store.read_json(self._root / "owner").get("token") != self._token:
                raise Refused("a later `deploy` to {} has taken over.".format(self.folder))
            yield

    def lacking(self) -> Dict[str, int]:
        """For each file that must be sent, how many bytes of it are here."""
        for name, checksum in self._files.items():
            for there in (self._store / checksum, self.folder / name):
                if there.is_file() and sha256(there) == checksum:
                    link(there, self._store / checksum)
                    break
            else:
                remove(self._store / checksum)
        wanted = [checksum for checksum in self._files.values() if not (self._store / checksum).exists()]
        return {checksum: self.received(checksum)["bytes"] for checksum in wanted}

    def received(self, checksum: str) -> Dict[str, int]:
        partial = self._store / (checksum + ".part")
        return {"bytes": partial.stat().st_size if partial.exists() else 0}

    def put(self, data: bytes, checksum: str, last: bool) -> None:
        partial = self._store / (checksum + ".part")
        with self._writing(partial), partial.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if last and sha256(partial) != checksum:
            remove(partial)
            raise Refused("a file was damaged or changed while it was copied. Run `deploy` again.")
        if last:
            partial.replace(self._store / checksum)

    def assemble(self) -> Dict[str, bool]:
        """Says whether this board needs no other's engine."""
        self._plan = self._plan_key()
        self._resumed = self._job.resumes(self._plan)
        if not self._resumed:
            self._job.stop()
            for path in self._bundle.glob("*"):
                if path.name != ENGINES:
                    shutil.rmtree(str(path)) if path.is_dir() else path.unlink()
        for name, checksum in self._files.items():
            (self._bundle / name).parent.mkdir(parents=True, exist_ok=True)
            link(self._store / checksum, self._bundle / name)
        if self._resumed:
            return {"ahead": True}
        for path in self._store.iterdir():
            if path.suffix != ".part" and path.name not in self._files.values():
                path.unlink()
        source = Source(open_bundle(self._bundle))
        self._keep_earlier_work(source)
        return {"ahead": has_engine(source, self._request, self._host)}

    def start(self, lent: Optional[Dict[str, Any]]) -> Dict[str, bool]:
        """`lent` is the result of a twin's build, whose engines have been sent."""
        for name, record in lent["engines"].items() if lent else ():
            engine = self._bundle / ENGINES / name
            link(self._store / record["sha256"], engine)
            store.write_json(engine.with_suffix(".json"), {field: record[field] for field in _OF_THE_BUILD})
        if not self._resumed:
            self._job.start(self._plan, self._request, bool(lent))
        return {"resumed": self._resumed}

    def follow(self, offset: int) -> Dict[str, Any]:
        return self._job.follow(offset)

    def get(self, engine: str, offset: int) -> bytes:
        with (self._bundle / ENGINES / engine).open("rb") as file:
            file.seek(offset)
            return file.read(wire.CHUNK)

    def install(self) -> Dict[str, bool]:
        if self._job.result["record"]["unproved"] and (self.folder / MANIFEST).exists():
            return {"installed": False}
        installing.install(self._bundle, self.folder, self._files)
        shutil.rmtree(str(self._root), ignore_errors=True)  # NFS keeps the lock's file for as long as it is open
        return {"installed": True}

    @contextlib.contextmanager
    def _writing(self, partial: Optional[Path] = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if partial:
                remove(partial)  # a board with a full disk may not start again
            cure = "Make room, or give --to another folder." if error.errno == errno.ENOSPC else "Give --to another."
            raise Refused("cannot write to the folder {}: {}. {}".format(self.folder, error.strerror, cure)) from None

    def _plan_key(self) -> str:
        """The same model, converted again from another folder, must not end an hour's build."""
        manifest = manifests.loads((self._store / self._files[MANIFEST]).read_bytes())
        hashes = {name: value for name, value in manifest.hashes.items() if name != "report.html"}
        manifest = manifest._replace(hashes=hashes, source_path=None, arguments=None, claims=(), digest=None)
        return store.digest([manifests.dumps(manifest), self._request, self._host.identity])

    def _keep_earlier_work(self, source: Source) -> None:
        """The working bundle's timings and kernels, and any engine of it that serves the new one."""
        engines, theirs = self._bundle / ENGINES, self.folder / ENGINES
        engines.mkdir(exist_ok=True)
        kept = [*theirs.glob("*.timings"), *theirs.glob("kernels-*")]
        for engine in stored_engines(Source(source.bundle._replace(folder=self.folder)), self._host):
            kept += [] if engine.stale else [engine.path, engine.path.with_suffix(".json")]
        for path in kept:
            if not (engines / path.name).exists():
                link(path, engines / path.name)
