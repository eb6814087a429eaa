"""What a message in a log can mean."""

import enum
from typing import Callable, Iterable, Iterator, NamedTuple, Optional, Sequence

from .log import Log


class Role(enum.Enum):
    CAUSE = "cause"
    SYMPTOM = "symptom"  # the root cause only where the log holds nothing more telling
    CONSEQUENCE = "consequence"  # never a cause
    HARMLESS = "harmless"


# Commands in a cure. `advice` fills in what the log names.
CHECK = "trtfit check {model} --target {target}"
CONVERT = "trtfit convert {model} -o BUNDLE --target {target}"
CONVERT_ORIGINAL = "trtfit convert {original} -o BUNDLE --target {target}"  # not the file that failed, but its source
BUILD = "trtfit build BUNDLE"
DOCTOR = "trtfit doctor"


class Cure(NamedTuple):
    advice: str
    commands: Sequence[str] = ()


class Finding(NamedTuple):
    name: str
    role: Role
    position: int
    meaning: str
    cure: Optional[Cure] = None
    phrases: Sequence[str] = ()  # by which further lines belong to it


class Sign(NamedTuple):
    """A message that is known by any one of a few phrases. See `log.fold` for how they are compared."""

    name: str
    role: Role
    phrases: Sequence[str]
    meaning: str
    cure: Optional[Cure] = None
    detail: Optional[Callable[[Log], str]] = None  # a further sentence, from figures in the log
    echoes: Sequence[str] = ()  # lines that come with this message, and mean too little without it
    given: Sequence[str] = ()  # the log must also hold one of these

    def at(self, position: int, detail: str = "") -> Finding:
        meaning = "{} {}".format(self.meaning, detail).strip()
        return Finding(self.name, self.role, position, meaning, self.cure, (*self.phrases, *self.echoes))


def match(log: Log, signs: Iterable[Sign]) -> Iterator[Finding]:
    for sign in signs:
        position = log.find(*sign.phrases)
        if position is not None and (not sign.given or log.has(*sign.given)):
            yield sign.at(position, sign.detail(log) if sign.detail else "")
