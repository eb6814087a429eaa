"""Reads and writes a head file: a head's description and its conventions, as JSON."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Len, Predicate

from ..core.errors import BadInput
from ..core.spec import CHANNELS, FITS
from ..detector.head.binding import Misfit
from ..detector.head.description import Head, as_json
from .conventions import Conventions
from .text import read_text

MAX_MEGABYTES = 8
_MOST_PROBLEMS = 3
_LINE = 100  # characters; a list or an object that is shorter stays on one line
_HELP = "docs/heads.md describes the fields, and `trtfit heads` gives files to start from"


@dataclass(frozen=True, kw_only=True)
class HeadFile(Head):
    title: Annotated[str, Len(1, 60), Predicate(str.isprintable)] = "detector"
    about: str = ""  # for the reader
    conventions: Conventions = Conventions()

    @property
    def head(self) -> Head:
        return Head(**{field.name: getattr(self, field.name) for field in fields(Head)})


def read_head_file(path: Path) -> HeadFile:
    from pydantic import ValidationError  # slow to import, and needed only for head files

    text = read_text(path, "head file", MAX_MEGABYTES)
    try:
        file: HeadFile = _validator().validate_json(text, strict=True, extra="forbid")
        _check(file.conventions)
    except ValidationError as error:
        problems = dict(reversed([_problem(each, text) for each in error.errors()[:100]]))
        listed = [f"{field}: {problem}" for field, problem in reversed(problems.items())][:_MOST_PROBLEMS]
        raise BadInput(f"{path}: {'; '.join(listed)}. {_HELP}.") from None
    except Misfit as error:
        raise at_fault(path, error) from None
    return file


def at_fault(path: Path | str, error: Misfit) -> BadInput:
    return BadInput(f"{path}: {error}.")


def dumps(file: HeadFile) -> str:
    """With every convention spelt out, since a user has to check each."""
    conventions = {name: as_json(value) for name, value in asdict(file.conventions).items()}
    document = {"title": file.title, "about": file.about, **as_json(file.head), "conventions": conventions}
    return _indented(document, "") + "\n"


@functools.cache
def _validator() -> Any:
    """It takes far longer to make than to use, and every built-in file is read for a model that fits no family."""
    from pydantic import TypeAdapter

    return TypeAdapter(HeadFile)


def _check(conventions: Conventions) -> None:
    for name, choices in (("channels", CHANNELS), ("fit", FITS)):
        if getattr(conventions, name) not in choices:
            raise Misfit(f"conventions.{name}", f"choose from {', '.join(choices)}")
    for name, largest in (("std", max(conventions.std)), ("mean", max(map(abs, conventions.mean)))):
        if 0 < largest < 1:
            raise Misfit(f"conventions.{name}", "it is for pixels from 0 to 255. Multiply PyTorch's values by 255")
    if conventions.class_agnostic and conventions.iou_threshold is None:
        raise Misfit("conventions.class_agnostic", "with no iou_threshold, nothing is suppressed. Leave it out")


def _problem(error: Mapping[str, Any], text: str) -> tuple[str, str]:
    if error["type"] == "json_invalid":
        return "it is not JSON", error["ctx"]["error"]
    wording = {
        "missing": "it is missing",
        "unexpected_keyword_argument": "there is no such field",
        "predicate_failed": "it must be one line of plain text",
    }
    said = wording.get(error["type"], error["msg"].replace("Input should", "it should").replace("Tuple", "it"))
    return _field(error["loc"], json.loads(text), error["type"] == "missing"), said


def _field(place: Sequence[str | int], value: Any, missing: bool) -> str:
    """Such as "priors.levels[2].stride". The names of a union's members, which the file does not hold, are left out."""
    words = ""
    for depth, key in enumerate(place, 1):
        present = key in value if isinstance(value, dict) else isinstance(value, list) and key in range(len(value))
        if present or (missing and depth == len(place)):
            words += f"[{key}]" if isinstance(key, int) else f".{key[:40]}"
            value = value[key] if present else None
    return words.removeprefix(".") or "the whole file"


def _indented(value: Any, margin: str) -> str:
    line, inner = json.dumps(value, ensure_ascii=False), margin + "  "
    if not isinstance(value, dict | list) or (margin and len(margin + line) <= _LINE):
        return line
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _indented(item, inner) for item in value) + f"\n{margin}]"
    items = (f'{inner}"{key}": {_indented(item, inner)}' for key, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{margin}}}"
