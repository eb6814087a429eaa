"""Gives each error line to the finding that accounts for it."""

import bisect
import re
from typing import Optional, Pattern, Sequence

from . import noise
from .error_lines import ErrorLine
from .findings import Finding, Role
from .log import Log, fold, pattern_of

_WRAP = 200  # a phrase may begin or end this far into the lines around
_REASON = re.compile(r": (?=[A-Za-z][\w'-]{0,40} [A-Za-z])")
_PLAIN_WORD = re.compile(r"(?<![^\s(])[a-z]{3,}(?=[.,;:!)]?(?:\s|$))")  # not part of a path or a name
_EXPECTED_WORDS = frozenset(
    word
    for sign in noise.SIGNS
    for phrase in sign.phrases
    for word in re.findall("[a-z]+", phrase.lower())
    if sign.role is Role.CONSEQUENCE
) | {"file", "model", "trtexec", "nvinfer", "void", "const", "int", "unsigned", "bool", "float", "line"}
_ORDER = (Role.CAUSE, Role.SYMPTOM, Role.HARMLESS, Role.CONSEQUENCE)


class Ledger:
    def __init__(self, log: Log, findings: Sequence[Finding]) -> None:
        self._log = log
        self._findings = sorted(findings, key=lambda each: each.position)
        self._positions = [each.position for each in self._findings]
        self._patterns = [
            (finding, pattern_of(phrase))
            for finding in sorted(self._findings, key=lambda each: _ORDER.index(each.role))
            for phrase in finding.phrases
            if log.has(phrase)
        ]

    def owner(self, error: ErrorLine) -> Optional[Finding]:
        """None for an error that trtfit does not know."""
        start, end, text = error.start, error.entry.end, self._log.text
        here = self._findings[bisect.bisect_left(self._positions, start) : bisect.bisect_left(self._positions, end)]
        found_here = [each for each in here if each.role is not Role.CONSEQUENCE]
        if found_here:
            return min(found_here, key=lambda each: _ORDER.index(each.role))

        before, own = fold(text[max(start - _WRAP, 0) : start]), fold(text[start:end])
        window, stop = before + own + fold(text[end : end + _WRAP]), len(before) + len(own)
        # "Failed to create engine: disk quota exceeded" says more than that a step failed.
        reason = stop - len(fold(_REASON.split(text[start:end])[-1]))
        for finding, pattern in self._patterns:
            if finding.role is not Role.CONSEQUENCE:
                if _overlaps(pattern, window, len(before), stop):
                    return finding
            elif _overlaps(pattern, window, reason, stop) and not _says_more(error.entry.text):
                return finding
        return noise.by_shape(error)


def _says_more(text: str) -> bool:
    """Whether a line that reports a failed step has words of its own, which may be the reason."""
    return len(set(_PLAIN_WORD.findall(text)) - _EXPECTED_WORDS) >= 2


def _overlaps(pattern: Pattern[bytes], window: bytes, start: int, stop: int) -> bool:
    return any(match.start(1) < stop and match.end() > start for match in pattern.finditer(window))
