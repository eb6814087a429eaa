"""The files that a board is to have for a bundle."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from ..core.bundle import MANIFEST, PROBE, Bundle, open_bundle, sha256
from ..core.bundle.manifest import digest
from ..core.errors import BadInput
from ..packing.pyz import archive


@dataclass(frozen=True)
class Parcel:
    bundle: Bundle
    checksums: dict[str, str]  # by name in the bundle
    contents: dict[str, Path | bytes]  # by checksum


def pack(folder: Path) -> Parcel:
    """It has this trtfit's `trtfit.pyz`, so that a stored bundle gets today's proof. The folder is left as it is.

    The manifest lists each file as it is sent, so that the board can tell later what was edited there.
    """
    bundle = open_bundle(folder)
    files: dict[str, Path | bytes] = {name: folder / name for name in bundle.manifest.hashes}
    files["trtfit.pyz"] = archive()
    checksums = {name: _checksum(content) for name, content in files.items()}
    for name, verified in bundle.manifest.hashes.items():
        if checksums[name] != verified and (name.endswith(".onnx") or name in (PROBE, bundle.manifest.calibration)):
            bundle.checked(name)
    files[MANIFEST] = text = (folder / MANIFEST).read_bytes()
    if checksums != bundle.manifest.hashes or bundle.manifest.digest != digest(text):
        document = json.loads(text) | {"hashes": dict(checksums)}
        document["digest"] = digest(json.dumps(document).encode())
        files[MANIFEST] = (json.dumps(document, indent=1) + "\n").encode()
    checksums[MANIFEST] = _checksum(files[MANIFEST])
    return Parcel(bundle, checksums, {checksums[name]: content for name, content in files.items()})


def _checksum(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    if not content.is_file():
        raise BadInput(f"{content} is missing from the bundle. Copy the whole folder again, or convert again.")
    return sha256(content)
