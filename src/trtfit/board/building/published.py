"""`model.engine`, the proved engine under a name that never changes, and the JSON that tells programs how to use it.

The engine leaves first and comes last, so that it is never there with another engine's description.
"""

import json
import os
from pathlib import Path
from typing import Any, Dict, Optional

from ...core.bundle import ENGINE, ENGINE_DESCRIPTION, Bundle
from ...core.bundle.manifest import Tensor
from ...core.files import remove, replacing
from ..runtime.built_engine import BuiltEngine
from . import store
from .delivery import link
from .host import Host

_FORMAT = 1
_IN_THE_ENGINE = ("channels", "scale", "offset")  # a program that applied these too would get wrong answers


def publish(bundle: Bundle, engine: BuiltEngine, record: Dict[str, Any], host: Host) -> Optional[str]:
    """Returns what to tell the user, if anything."""
    folder = bundle.folder
    if record.get("unproved"):
        return withdraw(folder)
    if not os.access(str(folder), os.W_OK):
        return "The bundle is read-only, so {} was not written. `build -o FILE` copies the engine.".format(ENGINE)
    if is_foreign(folder):
        return "{} is not trtfit's, and is left as it is. Move it away to get this engine there.".format(
            folder / ENGINE
        )
    description = _describe(bundle, engine, record, host)
    with store.locked(engine.path.with_name(ENGINE)):
        if checksum(folder) != record["sha256"]:
            remove(folder / ENGINE)
        with replacing(folder / ENGINE_DESCRIPTION) as file:
            file.write((json.dumps(description, indent=1) + "\n").encode())
        link(engine.path, folder / ENGINE)
    return "For other programs, it is the bundle's {}, which {} describes.".format(ENGINE, ENGINE_DESCRIPTION)


def withdraw(folder: Path) -> Optional[str]:
    if checksum(folder) is None or not os.access(str(folder), os.W_OK):
        return None
    remove(folder / ENGINE)
    remove(folder / ENGINE_DESCRIPTION)
    return "{} was removed: it only ever holds the last build's engine, and only a proved one.".format(folder / ENGINE)


def checksum(folder: Path) -> Optional[str]:
    """That of the published engine, by its description."""
    return store.read_json(folder / ENGINE_DESCRIPTION).get("sha256")


def is_foreign(folder: Path) -> bool:
    """Whether the user has given a file of their own that name."""
    return os.path.lexists(str(folder / ENGINE)) and not (folder / ENGINE_DESCRIPTION).exists()


def _describe(bundle: Bundle, engine: BuiltEngine, record: Dict[str, Any], host: Host) -> Dict[str, Any]:
    manifest, variant = bundle.manifest, engine.variant
    narrowed = {} if host.library.rtx or host.library.line >= (10,) else {"int64": "int32"}

    def tensor(own: Tensor) -> Dict[str, Any]:
        shape = own.shape
        if shape[:1] == (-1,) and variant.inputs[0].shape[:1] == (-1,) and not variant.batch.dynamic:
            shape = (variant.batch.max,) + shape[1:]  # a range that was built for one size
        return own._replace(dtype=narrowed.get(own.dtype, own.dtype), shape=shape)._asdict()

    resize = manifest.input and {
        name: value for name, value in manifest.input._asdict().items() if name not in _IN_THE_ENGINE
    }
    return {
        "format": _FORMAT,
        "sha256": record["sha256"],
        "source": manifest.source,
        "tensorrt": host.library.version,
        "gpu": host.gpu,
        "precision": engine.precision,
        "dla": record["request"]["dla"],
        "plugins": variant.plugins,
        "consumer": variant.consumer,
        "batch": variant.batch._asdict(),
        "inputs": list(map(tensor, variant.inputs)),
        "outputs": list(map(tensor, variant.outputs)),
        "preprocessing": resize,
        "nms": variant.nms,
        "selection": manifest.selection and manifest.selection._asdict(),
        "classes": manifest.classes and manifest.classes._asdict(),
        "extras": manifest.extras and manifest.extras._asdict(),
    }
