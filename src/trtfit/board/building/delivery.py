"""Copies a cached engine to where its user looks for it."""

import os
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import List

from ...core.bundle import MODEL, Bundle
from ...core.bundle.manifest import Variant
from ...core.errors import BadInput
from ...core.files import remove, replacing
from . import store


def export(engine: Path, output: Path) -> None:
    with engine.open("rb") as original, replacing(output) as copy:
        shutil.copyfileobj(original, copy)


def link(original: Path, name: Path) -> None:
    """Gives a file a second name in one step; a copy, where the file system has no links."""
    partial = name.with_name(".trtfit-{}.part".format(os.getpid()))
    try:
        remove(partial)
        os.link(str(original.resolve()), str(partial))
    except OSError:
        return export(original, name)
    try:
        partial.replace(name)
    finally:
        remove(partial)  # a rename leaves both names if they are already one file's


def place_for(bundle: Bundle, variant: Variant, tensorrt: str) -> Path:
    """Where the bundle's consumer looks for its engine."""
    from ...core.bundle.consumer_tensors import engine_file  # it loads NumPy

    name = PurePosixPath(engine_file(variant, tensorrt))
    path = bundle.folder.resolve() / name
    if bundle.folder.resolve() not in path.resolve().parents or name.as_posix() in bundle.manifest.hashes:
        raise BadInput("manifest.json would put the engine in {}, where none belongs. Convert again.".format(name))
    return path


def deliver(bundle: Bundle, variant: Variant, engine: Path, place: Path) -> List[str]:
    """Puts the engine in place for the consumer, and returns what to tell the user."""
    place.parent.mkdir(parents=True, exist_ok=True)
    export(engine, place)
    lines = []
    if variant.consumer == "jetson-inference":  # without this checksum, detectNet builds an engine of its own
        with store.locked(engine):
            checksum = bundle.manifest.hashes[MODEL] + "\n"
            store.write_atomically(bundle.folder / (MODEL + ".sha256sum"), checksum.encode())
        if any(len(tensor.shape) == 2 for tensor in variant.outputs):  # as in older bundles for TensorRT 10
            lines.append("detectNet would misread these outputs, which lack a batch axis. Convert again.")
        if re.search(r"[^\w@%+=:,./-]", str(bundle.folder.resolve())):
            lines.append(
                "detectNet hands the model's path to a shell unquoted, and would build again. Move the bundle to a "
                "path with no spaces or special characters."
            )
    commands = ["  " + command for command in bundle.manifest.commands[1:]]
    return lines + (["Next, inside the bundle:"] + commands if commands else [])
