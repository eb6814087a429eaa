"""The verdict on a log, and its wording."""

import shlex
from typing import List, NamedTuple, Optional, Sequence

from .findings import CHECK, DOCTOR, Cure
from .setting import Setting


class Quote(NamedTuple):
    number: int
    text: str

    def __str__(self) -> str:
        return "    line {}: {}".format(self.number, self.text)


class Point(NamedTuple):
    """One thing that the log shows."""

    name: str
    meaning: str
    quote: Quote
    cure: Optional[Cure]


class Explanation(NamedTuple):
    causes: Sequence[Point]  # the root cause first
    consequences: Sequence[Point]
    harmless: Sequence[Point]
    unknown_error: Optional[Quote]  # the first error line that nothing accounts for
    passed: bool
    setting: Setting

    @property
    def known(self) -> bool:
        """Whether a cause was found."""
        return bool(self.causes)

    def render(self) -> str:
        sections = [
            self._verdict(),
            _listed("Also wrong:", self.causes[1:]),
            _listed("Consequences, not causes:", self.consequences),
            _listed("Harmless:", self.harmless),
            self._what_to_do(),
        ]
        return "\n\n".join("\n".join(section) for section in sections if section)

    def _verdict(self) -> List[str]:
        if self.causes:
            lines = ["Root cause: " + self.causes[0].meaning, str(self.causes[0].quote)]
            if self.unknown_error:
                lines += ["An earlier error, unknown to trtfit, may lie behind it:", str(self.unknown_error)]
            return lines
        if self.unknown_error:
            return ["Unknown: trtfit does not know this failure. Its first error line is:", str(self.unknown_error)]
        if self.passed:
            return ["Nothing failed: trtexec passed."]
        if self.harmless:
            return ["Nothing in this log is an error."]
        return ["Unknown: trtfit knows nothing in this log, and finds no error line in it."]

    def _what_to_do(self) -> List[str]:
        cures: List[Cure] = []
        for cause in self.causes:
            if cause.cure and all(cause.cure.commands != cure.commands or not cure.commands for cure in cures):
                cures.append(cause.cure)
        if self.unknown_error and not cures:
            cures = [Cure("Look for blockers in the model, and for faults in this machine's set-up.", (CHECK, DOCTOR))]
        if not cures:
            return [] if self.passed else ["What to do: if something did fail, give the whole log, with stderr (2>&1)."]

        model = shlex.quote(self.setting.model or "MODEL")
        lines: List[str] = []
        for cure in cures:
            lines.append(("Also: " if lines else "What to do: ") + cure.advice)
            if self.setting.target is None and cure is cures[0] and any("{target}" in each for each in cure.commands):
                lines[-1] += " (`trtfit targets` lists the names for TARGET.)"
            lines += [
                "    " + each.format(model=model, target=self.setting.target or "TARGET") for each in cure.commands
            ]
        return lines


def _listed(title: str, points: Sequence[Point]) -> List[str]:
    lines = [title] if points else []
    for point in points:
        lines += ["  - " + point.meaning, str(point.quote)]
    return lines
