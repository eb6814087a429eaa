"""Weighs all that a log shows: which finding is the root cause, which only follow from it, and what is unknown."""

import bisect
import re
from itertools import chain
from typing import Callable, Dict, List, Pattern, Sequence, Tuple

from . import building, consumers, installing, loading, memory, noise, parsing, plugins, tactics, trtexec
from .error_lines import ErrorLine, error_lines
from .explanation import MAX_QUOTED, Explanation, Point, Quote
from .findings import Finding, Role, match
from .ledger import Ledger
from .log import Log, Span
from .setting import read_setting

SIGNS = building.SIGNS + loading.SIGNS + consumers.SIGNS + installing.SIGNS + noise.SIGNS

_STAMP = re.compile(r"[0-9/-]{0,10}[ T-]?[0-9]{1,2}:[0-9]{2}:[0-9]{2}[.,0-9]{0,10}")
_NUMBERS = re.compile(r"0x[0-9a-f]+|[0-9]+")

_Key = Tuple[str, Role]


def diagnose(log: Log) -> Explanation:
    errors = list(error_lines(log))
    skipped = tactics.passed_over(log, {error.entry.start for error in errors})
    passed = trtexec.passed_spans(log)
    failing = _findings(log.without(skipped + passed))
    survived = _findings(log.without(skipped + _outside(passed, log))) if passed else []
    survived = [_survived(each) for each in survived]
    skipping = [noise.TACTICS_SKIPPED.at(min(skipped)[0])] if skipped else []

    is_skipped, has_passed = _within(skipped), _within(passed)
    ledgers = {False: Ledger(log, failing), True: Ledger(log, survived)}
    book = _Book(log, failing + survived + skipping)
    unknown: List[ErrorLine] = []
    for error in errors:
        start = error.entry.start
        owner = skipping[0] if is_skipped(start) else ledgers[has_passed(start)].owner(error)
        if owner is None:
            unknown.append(error)
        else:
            book.enter(_survived(owner) if has_passed(start) else owner, error)

    causes, symptoms, consequences, harmless = map(book.findings, Role)
    if causes:
        consequences = sorted(consequences + [_set_aside(each) for each in symptoms], key=lambda each: each.position)
    else:
        causes = symptoms
    first_unknown = next((_quote(log, error) for error in unknown if not has_passed(error.entry.start)), None)
    if not (causes or first_unknown):
        if consequences:  # something failed, and the log does not say why
            first_unknown = book.point(consequences[0]).quote
        else:
            causes = list(trtexec.unfinished(log))

    return Explanation(
        [book.point(each) for each in causes],
        [book.point(each) for each in consequences],
        [book.point(each) for each in harmless],
        first_unknown,
        trtexec.last_run_passed(log),
        read_setting(trtexec.run_around(log, causes[0].position) if causes else log),
        _unknown_points(log, unknown),
    )


class _Book:
    """The first finding of each kind, and the error lines that it accounts for."""

    def __init__(self, log: Log, findings: Sequence[Finding]) -> None:
        self._log = log
        self._first: Dict[_Key, Finding] = {}
        self._errors: Dict[_Key, List[ErrorLine]] = {}
        for finding in sorted(findings, key=lambda each: each.position):
            if finding.role is not Role.CONSEQUENCE:  # those stand or fall with their lines
                self._first.setdefault((finding.name, finding.role), finding)

    def enter(self, finding: Finding, error: ErrorLine) -> None:
        key = finding.name, finding.role
        self._first.setdefault(key, finding._replace(position=error.position))
        self._errors.setdefault(key, []).append(error)

    def findings(self, role: Role) -> List[Finding]:
        return sorted((each for each in self._first.values() if each.role is role), key=lambda each: each.position)

    def point(self, finding: Finding) -> Point:
        quote = Quote(self._log.line_number(finding.position), self._log.line(finding.position))
        errors = self._errors.get((finding.name, finding.role), [])
        return Point(finding.name, finding.meaning, quote, finding.cure, _other_lines(errors, quote))


def _findings(log: Log) -> List[Finding]:
    return list(chain(parsing.find(log), match(log, SIGNS), plugins.find(log), memory.find(log)))


def _outside(spans: Sequence[Span], log: Log) -> List[Span]:
    edges = [0, *chain.from_iterable(spans), len(log.text)]
    return list(zip(edges[::2], edges[1::2]))


def _within(spans: Sequence[Span]) -> Callable[[int], bool]:
    edges = sorted(chain.from_iterable(spans))
    return lambda position: bisect.bisect_right(edges, position) % 2 == 1


def _survived(finding: Finding) -> Finding:
    if finding.role is Role.HARMLESS:
        return finding
    return finding._replace(role=Role.HARMLESS, meaning="The run passed in spite of this.", cure=None)


def _set_aside(symptom: Finding) -> Finding:
    return symptom._replace(meaning="This most likely follows from the cause above.", cure=None)


def _quote(log: Log, error: ErrorLine) -> Quote:
    return Quote(error.entry.number, log.line(error.position))


def _other_lines(errors: Sequence[ErrorLine], quote: Quote) -> List[int]:
    return sorted(
        {entry.number for error in errors for entry in (error.heading, error.entry) if entry} - {quote.number}
    )


def _unknown_points(log: Log, errors: Sequence[ErrorLine]) -> List[Point]:
    """One point for each message. Where they are many, those that differ only in numbers count as one."""
    groups = _grouped(errors, _STAMP)
    if len(groups) > MAX_QUOTED:
        groups = _grouped(errors, _NUMBERS)
    quotes = [_quote(log, group[0]) for group in groups]
    return [Point("unknown", "", quote, None, _other_lines(group, quote)) for quote, group in zip(quotes, groups)]


def _grouped(errors: Sequence[ErrorLine], ignored: Pattern[str]) -> List[List[ErrorLine]]:
    groups: Dict[str, List[ErrorLine]] = {}
    for error in errors:
        groups.setdefault(ignored.sub("", error.entry.text), []).append(error)
    return list(groups.values())
