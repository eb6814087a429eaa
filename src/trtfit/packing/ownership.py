"""Finds what a user has put into a bundle's folder or changed in it, which replacing the bundle would lose."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..core.bundle import ENGINE, ENGINE_DESCRIPTION, ENGINES, MANIFEST, MODEL, open_bundle, sha256
from ..core.bundle.manifest import Manifest, digest
from ..core.errors import BadInput
from .scratch import is_leftover

_FOREIGN = "was not written by trtfit"


def users_work(folder: Path) -> Iterator[tuple[str, str]]:
    """Each such path inside the folder, and what is the matter with it."""
    entries = [path for path in sorted(folder.iterdir()) if not is_leftover(path)]
    try:
        manifest = open_bundle(folder).manifest
    except BadInput:
        if (folder / MANIFEST).is_file() and (folder / "trtfit.pyz").is_file():
            yield MANIFEST, "is damaged or from a newer trtfit, so your own files cannot be told from the bundle's"
        yield from ((path.name, _FOREIGN) for path in entries)
        return
    yield from _examined([path for path in entries if path.name != ENGINES], folder, manifest)


def _examined(paths: list[Path], bundle: Path, manifest: Manifest) -> Iterator[tuple[str, str]]:
    built = [variant.engine.replace("{tensorrt}", "*") for variant in manifest.variants if variant.engine]
    built.append(f"{MODEL}.sha256sum")
    if (bundle / ENGINE_DESCRIPTION).exists():  # without it, an engine of that name is the user's own
        built += [ENGINE, ENGINE_DESCRIPTION]
    folders = {str(parent) for name in [*manifest.hashes, *built] for parent in PurePosixPath(name).parents}
    for path in paths:
        name = path.relative_to(bundle).as_posix()
        if path.is_symlink():
            yield name, f"is a link to {os.readlink(path)}"
        elif path.is_dir() and name in folders:
            yield from _examined([each for each in sorted(path.iterdir()) if not is_leftover(each)], bundle, manifest)
        elif not path.is_file():
            yield name, _FOREIGN
        elif name == MANIFEST or name in manifest.hashes:
            if _is_edited(path, name, manifest):
                yield name, "has been changed since trtfit wrote it"
        elif not any(fnmatch.fnmatchcase(name, pattern) for pattern in built):
            yield name, _FOREIGN


def _is_edited(path: Path, name: str, manifest: Manifest) -> bool:
    if name == MANIFEST:
        return manifest.digest is not None and manifest.digest != digest(path.read_bytes())
    return sha256(path) != manifest.hashes[name]
