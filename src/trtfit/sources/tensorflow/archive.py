"""Unpacks a model zoo archive, trusting nothing in it."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PureWindowsPath

from ...core.errors import BadInput

MAX_MEMBERS = 10_000
MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_READ = 2**24
_WANTED = (".pb", ".index", ".pbtxt", ".names", ".txt")


def unpack(archive: Path, folder: Path) -> None:
    """Writes the models and label files into `folder`. Links, devices and training weights are left out."""
    with archive.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    try:
        with (
            _ModestGzip(archive) if compressed else archive.open("rb") as stream,
            tarfile.open(fileobj=stream, mode="r:") as tar,
        ):
            _copy_members(tar, folder)
            stream.read(_MAX_READ)  # gzip's checksum comes after the last member
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RecursionError) as error:
        raise BadInput(f"{archive} cannot be unpacked: {error}. Download it again, or give the model inside.") from None


def _copy_members(tar: tarfile.TarFile, folder: Path) -> None:
    total = 0
    for count, member in enumerate(tar, 1):
        total += member.size
        if count > MAX_MEMBERS or total > MAX_UNPACKED_BYTES or member.size < 0:
            raise tarfile.TarError(f"it is over the limit of {MAX_MEMBERS:,} files or 4 GB")
        name = PureWindowsPath(member.name)  # which reads either kind of slash, and drive letters
        if name.anchor or ".." in name.parts or any(":" in part for part in name.parts[:-1]):
            raise tarfile.TarError(f"its member {member.name!r} points outside the archive")
        wanted = name.suffix.lower() in _WANTED or name.parent.name == "variables" or name.name == "checkpoint"
        if wanted and member.isfile() and (source := tar.extractfile(member)):
            target = folder.joinpath(*name.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(source, copy)


class _ModestGzip(gzip.GzipFile):
    """tarfile reads an extended header in one piece, whatever size the header claims."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_READ:
            raise tarfile.TarError("a header in it is damaged")
        return super().read(size)
