"""The built-in heads, a file each.

A module here defines a `Family`, which is recognised by its graph. A JSON file is a head file, which is recognised by
the model's outputs, unless its name ends in "-raw": those hold anchors that training changes.
"""

import importlib
import pkgutil
import re
from dataclasses import replace
from pathlib import Path

from ...head_file import HeadFile, read_head_file
from ..family import Family

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
# By name, with yolov10 after yolov8.
FAMILIES = sorted(
    {value for module in _MODULES for value in vars(module).values() if isinstance(value, Family)},
    key=lambda family: re.sub(r"[0-9]+", lambda number: number[0].zfill(3), family.name),
)
HEAD_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.json"))}
RECOGNISED_FILES = {name: path for name, path in HEAD_FILES.items() if not name.endswith("-raw")}


def as_files() -> dict[str, HeadFile]:
    """Every built-in head by name; a family's as its own exporter writes it."""
    files = {family.name: _usual_file(family) for family in FAMILIES}
    return files | {name: read_head_file(path) for name, path in HEAD_FILES.items()}


def _usual_file(family: Family) -> HeadFile:
    conventions = replace(family.conventions, std=(1, 1, 1)) if family.divides_pixels else family.conventions
    return HeadFile(**vars(family.usual), title=family.title, about=family.layout, conventions=conventions)
