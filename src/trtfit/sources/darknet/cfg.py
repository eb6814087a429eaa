"""Reads the text of a Darknet .cfg into sections, and hands out their values with Darknet's defaults."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import BadInput, Refused
from ..text import read_text

MAX_MEGABYTES = 1
MAX_SECTIONS = 2000  # the largest stock model has about 300
_LARGEST_NUMBER = 10**7
_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool", "avg": "avgpool", "local_avg": "local_avgpool"}


@dataclass
class Section:
    kind: str
    path: Path
    line: int
    entries: dict[str, tuple[str, int]] = field(default_factory=dict)  # each key's text and line
    used: dict[str, str] = field(default_factory=dict)  # what was asked for, defaults included, in a plain spelling

    def word(self, key: str, default: str) -> str:
        self.used[key] = self.entries.get(key, (default, 0))[0]
        return self.used[key]

    def numbers(self, key: str, default: list[float] | None = None) -> list[float]:
        if key not in self.entries and default is None:
            raise self.malformed(f"it has no {key}=")
        try:
            parts = self.entries[key][0].strip(", ").split(",") if key in self.entries else default or []
            values = [float(part) for part in parts]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) <= _LARGEST_NUMBER for value in values):
            raise self.malformed("it should hold numbers of at most 7 digits, with commas between them", key)
        self.used[key] = ",".join(f"{value:.9g}" for value in values)
        return values

    def integers(self, key: str, default: list[float] | None = None) -> list[int]:
        values = self.numbers(key, default)
        if not all(value.is_integer() for value in values):
            raise self.malformed("it should hold whole numbers", key)
        return [int(value) for value in values]

    def number(self, key: str, default: float | None = None) -> float:
        values = self.numbers(key, None if default is None else [default])
        if len(values) != 1:
            raise self.malformed("it should be one number, with a point and not a comma before any decimals", key)
        return values[0]

    def integer(self, key: str, default: int | None = None, least: int = 1) -> int:
        value = self.number(key, default)
        if not value.is_integer() or value < least:
            raise self.malformed(f"it should be a whole number from {least} up", key)
        return int(value)

    def flag(self, key: str) -> bool:
        return self.integer(key, 0, least=0) > 0

    def where(self, key: str | None = None) -> str:
        if key not in self.entries:
            return f"{self.path}, line {self.line}, [{self.kind[:40]}]"
        text, line = self.entries[key]
        return f"{self.path}, line {line}, [{self.kind}] {key[:40]}={text[:40]}"

    def malformed(self, problem: str, key: str | None = None) -> BadInput:
        return BadInput(f"{self.where(key)}: {problem}. Use the cfg that the weights were trained with.")

    def unsupported(self, problem: str, key: str | None = None) -> Refused:
        return Refused(f"{self.where(key)}: {problem}.")


@dataclass(frozen=True)
class Cfg:
    net: Section
    layers: list[Section]
    remarks: list[str]  # lines that Darknet passes over, and so does trtfit


def read_cfg(path: Path) -> Cfg:
    sections: list[Section] = []
    remarks = []
    for number, whole in enumerate(read_text(path, "Darknet cfg", MAX_MEGABYTES).split("\n"), 1):
        line = whole.replace("\ufeff", "").partition("#")[0].partition(";")[0].strip().lower()
        key, equals, text = (part.strip().strip("\"'") for part in line.partition("="))
        if line.startswith("["):
            if not line.endswith("]"):
                raise BadInput(f"{path}, line {number}: {line[:40]!r} is no section heading. Is the file cut off?")
            if len(sections) == MAX_SECTIONS:
                raise BadInput(f"{path} has more than {MAX_SECTIONS} sections, the limit for a cfg.")
            kind = line[1:-1].strip()
            sections.append(Section(_ALIASES.get(kind, kind), path, number))
        elif line and not (sections and equals and text):
            remarks.append(f"line {number}, {line[:40]!r}, sets nothing")
        elif line:
            first_text, first_line = sections[-1].entries.setdefault(key, (text, number))
            if first_text != text:
                remarks.append(f"line {number} sets {key[:40]} again, and line {first_line} counts")
    if not sections or sections[0].kind != "net":
        raise BadInput(f"{path} does not start with a [net] section, as a Darknet cfg does. Is it the right file?")
    return Cfg(sections[0], sections[1:], remarks)
