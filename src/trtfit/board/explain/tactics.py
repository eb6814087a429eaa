"""Kernels that the builder tried and passed over. It reports each in the words of a failure, and carries on."""

import re
from typing import AbstractSet, List, Optional

from .log import Entry, Log, Span

_SKIPPED = re.compile(r"Skipping tactic", re.IGNORECASE)
_TOO_LARGE = re.compile(r"Tactic Device request|Device memory is insufficient", re.IGNORECASE)
_ALLOCATION = re.compile(
    r"OutOfMemory|out of memory(?!: Kill)|could not be allocated|NvMapMem|cudaErrorMemoryAllocation|allocate: 2\b",
    re.IGNORECASE,
)
_HINT = re.compile(r"Try (?:in|de)creasing the workspace")
_NONE_LEFT = re.compile(r"Could not find any implementation")
_MOVED_ON = re.compile(r"\[I\]|INFO:|Chose Runner Type|&&&&")
_TIME = re.compile(r"([0-9]{2}):([0-9]{2}):([0-9]{2})")
_SAME_LAYER_SECONDS = 60


def passed_over(log: Log, error_starts: AbstractSet[int]) -> List[Span]:
    """The messages about skipped kernels, with the failed allocations that led to each.

    The last one before "Could not find any implementation" is left out: it may be why that layer had no kernel.
    """
    if not log.has("Skipping tactic", "Tactic Device request"):
        return []
    harmless: List[Entry] = []
    last: List[Entry] = []  # the latest skipped kernel, while nothing shows that the builder got past its layer
    pending: List[Entry] = []  # failed allocations that no skipped kernel has yet claimed
    for entry in log.entries():
        is_error = entry.start in error_starts
        if _NONE_LEFT.search(entry.text) and not _SKIPPED.search(entry.text):
            if last and _seconds_between(last, entry) > _SAME_LAYER_SECONDS:
                harmless += last
            last, pending = [], []
        elif _SKIPPED.search(entry.text) or _TOO_LARGE.search(entry.text):
            announced = bool(last and _SKIPPED.search(entry.text) and not _SKIPPED.search(last[-1].text))
            if not announced:
                harmless += last
                last = []
            last += pending + [entry]
            pending = []
        elif _ALLOCATION.search(entry.text):
            (last if last and not (is_error or pending) and "[W]" in entry.text else pending).append(entry)
        elif not _HINT.search(entry.text) and (is_error or _MOVED_ON.search(entry.text)):
            harmless += last
            last = []
            if is_error or "&&&&" in entry.text:
                pending = []
    return [(entry.start, entry.end) for entry in harmless + last]


def _seconds_between(skipped: List[Entry], failure: Entry) -> int:
    before, after = _seconds(skipped[-1]), _seconds(failure)
    return 0 if before is None or after is None else (after - before) % 86400


def _seconds(entry: Entry) -> Optional[int]:
    time = _TIME.search(entry.text)
    return int(time.group(1)) * 3600 + int(time.group(2)) * 60 + int(time.group(3)) if time else None
