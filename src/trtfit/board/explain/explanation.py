"""The verdict on a log, in words and as JSON."""

from itertools import groupby
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

from .advice import Step, steps
from .findings import CHECK, DOCTOR, Cure
from .setting import Setting

MAX_QUOTED = 40  # unknown errors in the text; the rest are counted, and JSON has all
_MAX_RANGES = 12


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
    also: Sequence[int] = ()  # the other error lines that it accounts for


class Explanation(NamedTuple):
    causes: Sequence[Point]  # the root cause first
    consequences: Sequence[Point]
    harmless: Sequence[Point]
    unknown_error: Optional[Quote]  # the first error line of a failed run that nothing explains
    passed: bool
    setting: Setting
    unknown: Sequence[Point] = ()  # every error that trtfit does not know

    @property
    def known(self) -> bool:
        """Whether a cause was found."""
        return bool(self.causes)

    def render(self, line_numbers: bool = True) -> str:
        """Leave `line_numbers` out for an excerpt of a log, whose numbers would mislead."""
        writer = _Writer(line_numbers)
        leading = self._leading_unknown()
        others = [point for point in self.unknown if point is not leading]
        sections = [
            self._verdict(writer, leading),
            writer.listed("Also wrong:", self.causes[1:]),
            writer.unknown(others),
            writer.listed("Consequences, not causes:", self.consequences),
            writer.listed("Harmless:", self.harmless),
            self._what_to_do(),
        ]
        return "\n\n".join("\n".join(section) for section in sections if section)

    def as_json(self) -> Dict[str, Any]:
        return {
            "kind": "log",
            "verdict": self._outcome(),
            "causes": [_as_json(point) for point in self.causes],
            "unknown": [_as_json(point) for point in self.unknown],
            "consequences": [_as_json(point) for point in self.consequences],
            "harmless": [_as_json(point) for point in self.harmless],
            "next": [{"advice": step.advice, "commands": list(step.commands)} for step in self._steps()],
            "model": self.setting.model,
            "target": self.setting.target,
        }

    def _outcome(self) -> str:
        if self.causes or self.unknown_error:
            return "explained" if self.causes else "unknown"
        return "passed" if self.passed else "no-error"

    def _leading_unknown(self) -> Optional[Point]:
        """The unknown error that the verdict quotes: the first, unless a cause comes before it."""
        first = self.unknown_error
        if first is None or (self.causes and self.causes[0].quote.number <= first.number):
            return None
        return next((point for point in self.unknown if point.quote == first), Point("unknown", "", first, None))

    def _verdict(self, writer: "_Writer", unknown: Optional[Point]) -> List[str]:
        if self.causes:
            lines = ["Root cause: " + self.causes[0].meaning, *writer.quoted(self.causes[0])]
            if unknown:
                lines += ["An earlier error, unknown to trtfit, may lie behind it:", *writer.quoted(unknown)]
            return lines
        if unknown:
            return ["Unknown: trtfit does not know this failure. Its first error line is:", *writer.quoted(unknown)]
        if self.passed:
            return [
                "trtexec passed, in spite of the errors below." if self.unknown else "Nothing failed: trtexec passed."
            ]
        if self.harmless:
            return ["Nothing in this log is an error."]
        return ["Unknown: trtfit knows nothing in this log, and finds no error line in it."]

    def _steps(self) -> List[Step]:
        cures = [cause.cure for cause in self.causes if cause.cure]
        if self.unknown_error and not cures:
            cures = [Cure("Look for blockers in the model, and for faults in this machine's set-up.", (CHECK, DOCTOR))]
        return steps(cures, self.setting)

    def _what_to_do(self) -> List[str]:
        lines: List[str] = []
        for step in self._steps():
            lines.append(("Also: " if lines else "What to do: ") + step.advice)
            lines += ["    " + command for command in step.commands]
        if lines or self.passed:
            return lines
        return ["What to do: if something did fail, give the whole log, with stderr (2>&1)."]


class _Writer(NamedTuple):
    line_numbers: bool

    def quoted(self, point: Point) -> List[str]:
        lines = [str(point.quote) if self.line_numbers else "    " + point.quote.text]
        return lines + (["      and " + self._more(point.also)] if point.also else [])

    def listed(self, title: str, points: Sequence[Point]) -> List[str]:
        lines = [title] if points else []
        for point in points:
            lines += ["  - " + point.meaning, *self.quoted(point)]
        return lines

    def unknown(self, points: Sequence[Point]) -> List[str]:
        lines = ["Errors unknown to trtfit:"] if points else []
        for point in points[:MAX_QUOTED]:
            lines += self.quoted(point)
        left = sorted({number for point in points[MAX_QUOTED:] for number in (point.quote.number, *point.also)})
        return lines + (["    Also unknown, and quoted by `explain --json`: " + self._more(left)] if left else [])

    def _more(self, numbers: Sequence[int]) -> str:
        noun = "line" if len(numbers) == 1 else "lines"
        runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
        if not self.line_numbers:
            return "{} more {}".format(len(numbers), noun)
        if len(runs) > _MAX_RANGES:
            return "{} more lines, from {} to {}".format(len(numbers), numbers[0], numbers[-1])
        ranges = ("{}-{}".format(run[0], run[-1]) if run[1:] else str(run[0]) for run in runs)
        return "{} {}".format(noun, ", ".join(ranges))


def _as_json(point: Point) -> Dict[str, Any]:
    return {
        "name": point.name,
        "meaning": point.meaning,
        "line": point.quote.number,
        "text": point.quote.text,
        "lines": sorted([point.quote.number, *point.also]),
    }
