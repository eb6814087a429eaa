"""Opens a bundle folder, and checks that its files are the ones that were verified."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple, Union

from ..errors import BadInput
from ..files import as_path
from . import manifest as manifests
from .manifest import Manifest
from .manifest_limits import first_fault

MANIFEST = "manifest.json"
MODEL = "model.onnx"
PROBE = "probe.npz"
ROWS = "rows.npz"  # where the manifest has a `fusion`
HEAD_FILE = "head.json"  # where a file described the head
ENGINES = "engines"  # the folder in which `build` stores its work
ENGINE, ENGINE_DESCRIPTION = "model.engine", "model.engine.json"  # the proved engine, for other programs
MAX_MANIFEST_BYTES = 16 << 20

PathLike = Union[str, "os.PathLike[str]"]


class Bundle(NamedTuple):
    folder: Path
    manifest: Manifest

    def checked(self, name: str) -> Path:
        """The path of one of the bundle's files, once its content is known to be unchanged."""
        path = self.folder / name
        if name not in self.manifest.hashes or not path.is_file():
            raise BadInput("{} is missing from the bundle. Copy the whole folder again.".format(path))
        if sha256(path) != self.manifest.hashes[name]:
            raise BadInput(
                "{} has changed since it was verified. Copy the bundle again, or convert again.".format(path)
            )
        return path

    def graph(self, name: str) -> Path:
        """Like `checked`, for a graph: the other graphs may read their weights out of model.onnx."""
        if name != MODEL:
            self.checked(MODEL)
        return self.checked(name)


def open_bundle(folder: PathLike) -> Bundle:
    path = as_path(folder) / MANIFEST
    if not path.is_file():
        what = "has no " + MANIFEST if path.parent.is_dir() else "is not a folder"
        raise BadInput("{} {}, so it is not a bundle. Make one with `trtfit convert`.".format(folder, what))
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise BadInput("{} is over 16 MB, so trtfit did not write it. Convert again.".format(path))
    manifest = manifests.loads(path.read_bytes())
    fault = first_fault(manifest)
    if fault:
        raise BadInput("{} {}. Copy the bundle again, or convert again.".format(path, fault))
    return Bundle(path.parent, manifest)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()
