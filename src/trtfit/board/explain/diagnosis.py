"""Weighs all that a log shows: which finding is the root cause, and which only follow from it."""

import re
from itertools import chain, islice
from typing import Dict, List, Optional, Sequence

from . import building, consumers, installing, loading, memory, noise, parsing, plugins, trtexec
from .explanation import Explanation, Point, Quote
from .findings import Finding, Role, match
from .log import Log, fold
from .setting import read_setting

SIGNS = building.SIGNS + loading.SIGNS + consumers.SIGNS + installing.SIGNS + noise.SIGNS
_PHRASES = {role: [fold(phrase) for sign in SIGNS if sign.role is role for phrase in sign.phrases] for role in Role}

_ERROR = re.compile(
    r"\[E\]|\[F\]|: [EF] |ERROR|FAILED|FATAL|Error(?::| Code| in | at | [0-9]|\[)|error[: ]|Exception:|[Ff]ailed|"
    r"[Ff]atal|Assertion|core dumped|Segmentation fault|what\(\):|terminate called"
)
_NOT_AN_ERROR = re.compile(r"\[[IVW]\]|: [IW] |\bINFO\b|\bWARN|-Werror|\b(?:0|no) (?:failed|error)|Performing Test")
_MAX_ERROR_LINES = 2000  # a first error that is not among these is not worth the time


def diagnose(log: Log) -> Explanation:
    findings = _distinct(list(chain(parsing.find(log), match(log, SIGNS), plugins.find(log), memory.find(log))))
    passed = trtexec.passed_span(log)
    if passed:
        findings = [_survived(each) if passed[0] <= each.position <= passed[1] else each for each in findings]

    causes, symptoms, consequences, harmless = ([each for each in findings if each.role is role] for role in Role)
    unknown = None
    if causes:
        consequences = sorted(consequences + [_set_aside(each) for each in symptoms], key=lambda each: each.position)
    else:
        causes = symptoms
        unknown = _first_error(log, passed[1] if passed else 0, findings, bool(symptoms))
        if not (causes or consequences or unknown is not None):
            causes = list(trtexec.unfinished(log))

    return Explanation(
        _points(log, causes),
        _points(log, consequences),
        _points(log, harmless),
        None if unknown is None else _quote(log, unknown),
        passed is not None,
        read_setting(log),
    )


def _distinct(findings: List[Finding]) -> List[Finding]:
    """The first finding of each name, in the log's order."""
    first: Dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda each: each.position):
        first.setdefault(finding.name, finding)
    return list(first.values())


def _survived(finding: Finding) -> Finding:
    if finding.role is Role.HARMLESS:
        return finding
    return finding._replace(role=Role.HARMLESS, meaning="The run passed in spite of this.")


def _set_aside(symptom: Finding) -> Finding:
    return symptom._replace(meaning="This follows from the cause above.")


def _has(line: str, role: Role) -> bool:
    folded = fold(line)
    return any(phrase in folded for phrase in _PHRASES[role])


def _first_error(log: Log, start: int, findings: Sequence[Finding], explained: bool) -> Optional[int]:
    """The first error line that is not harmless; one that merely reports failure only if there is no other.

    Where a symptom has `explained` the failure, only a line before that symptom counts.
    """
    symptom = next((each.position for each in findings if each.role is Role.SYMPTOM), len(log.text))
    end = log.text.rfind("\n", 0, symptom) if explained else symptom
    fallback = None
    for position, line in islice(log.lines_with(_ERROR, start), _MAX_ERROR_LINES):
        if position > end:
            break
        if _NOT_AN_ERROR.search(line) or _has(line, Role.HARMLESS):
            continue
        if not (_has(line, Role.CONSEQUENCE) or parsing.is_node_dump(line)):
            return position
        fallback = position if fallback is None else fallback
    return None if explained else fallback


def _quote(log: Log, position: int) -> Quote:
    return Quote(log.line_number(position), log.line(position))


def _points(log: Log, findings: Sequence[Finding]) -> List[Point]:
    return [Point(each.name, each.meaning, _quote(log, each.position), each.cure) for each in findings]
