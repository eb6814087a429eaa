"""What a message in a log can mean."""

import enum
from typing import Callable, Iterable, Iterator, NamedTuple, Optional, Sequence

from .log import Log


class Role(enum.Enum):
    CAUSE = "cause"
    SYMPTOM = "symptom"  # the root cause only where the log holds nothing more telling
    CONSEQUENCE = "consequence"  # never a cause
    HARMLESS = "harmless"


# Commands in a cure. Rendering fills in the model and the target, where the log names them.
CHECK = "trtfit check {model} --target {target}"
CONVERT = "trtfit convert {model} -o BUNDLE --target {target}"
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


class Sign(NamedTuple):
    """A message that is known by any one of a few phrases. See `log.fold` for how they are compared."""

    name: str
    role: Role
    phrases: Sequence[str]
    meaning: str
    cure: Optional[Cure] = None
    detail: Optional[Callable[[Log], str]] = None  # a further sentence, from figures in the log


def match(log: Log, signs: Iterable[Sign]) -> Iterator[Finding]:
    for sign in signs:
        position = log.find(*sign.phrases)
        if position is not None:
            meaning = "{} {}".format(sign.meaning, sign.detail(log) if sign.detail else "").strip()
            yield Finding(sign.name, sign.role, position, meaning, sign.cure)
