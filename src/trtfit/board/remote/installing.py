"""Puts a built bundle in the working one's place, file by file, so that the user's own files there stay."""

import os
from pathlib import Path
from typing import Dict, List, Optional

from ...core.bundle import ENGINE, ENGINE_DESCRIPTION, ENGINES, MANIFEST, MODEL, open_bundle, sha256
from ...core.bundle.manifest import Manifest, digest
from ...core.errors import BadInput, Refused
from ...core.files import remove
from ..building import published
from ..building.delivery import link


def refuse_loss(folder: Path, files: Dict[str, str]) -> None:
    """Refuses if `files`, SHA-256 by name, would replace one that trtfit did not write as it is now."""
    old = _manifest(folder)
    written = dict(old.hashes) if old else {}
    if old and old.digest in (None, digest((folder / MANIFEST).read_bytes())):
        written[MANIFEST] = sha256(folder / MANIFEST)
    lost = [ENGINE] if published.is_foreign(folder) else []
    for name, checksum in sorted(files.items()):
        path = folder / name
        if os.path.lexists(str(path)) and not (path.is_file() and sha256(path) in (checksum, written.get(name))):
            lost.append(name)
    if lost:
        raise Refused(
            "deploying would lose what was changed or put there by hand in {}: {}. Move that away, or give --to a new "
            "folder.".format(folder, ", ".join(lost))
        )


def install(bundle: Path, folder: Path, files: Dict[str, str]) -> None:
    """Every file is on the disk already, so this takes a moment. Hashes keep a mixture from being run meanwhile."""
    refuse_loss(folder, files)  # again: building takes a while
    found = (path.relative_to(bundle) for path in bundle.rglob("*") if path.is_file())
    names = sorted(path.as_posix() for path in found if not path.name.startswith("."))
    engines = [name for name in names if name.startswith(ENGINES + "/")]
    last = [name for name in (MANIFEST, ENGINE_DESCRIPTION, ENGINE) if name in names]
    outdated = _outdated(folder, names)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in engines:  # they disturb nothing, and are the most likely not to fit
        link(bundle / name, folder / name)
    if published.checksum(folder) != published.checksum(bundle):
        published.withdraw(folder)
    for path in outdated:
        remove(path)
    for name in [name for name in names if name not in engines + last] + last:
        link(bundle / name, folder / name)
    (folder / "trtfit.pyz").chmod(0o755)


def _manifest(folder: Path) -> Optional[Manifest]:
    try:
        return open_bundle(folder).manifest
    except BadInput:
        return None


def _outdated(folder: Path, coming: List[str]) -> List[Path]:
    """What `convert` and `build` wrote for the working bundle, and the new one has no successor for."""
    old = _manifest(folder)
    if old is None:
        return []
    left = [name for name in old.hashes if name not in coming and (folder / name).is_file()]
    paths = [folder / name for name in left if sha256(folder / name) == old.hashes[name]]
    places = {variant.engine.replace("{tensorrt}", "*") for variant in old.variants if variant.engine}
    found = [path for place in [*places, MODEL + ".sha256sum"] for path in folder.glob(place)]
    found = [path for path in found if path.relative_to(folder).as_posix() not in coming]
    return paths + [path for path in found if folder.resolve() in path.resolve().parents]
