"""Keeps all that TensorRT prints, and reads progress and errors out of it."""

import collections
import re
from pathlib import Path
from typing import BinaryIO, Deque, List, Optional, Set, Tuple

OWN = "[trtfit] "  # begins the lines that are not TensorRT's

_CHATTER = re.compile(r"\[[VI]\] |\[TensorRT\] (VERBOSE|INFO)")
_ERROR = re.compile(r"\[[EF]\] |\[TensorRT\] (INTERNAL )?ERROR|terminate called|what\(\):|[Aa]ssertion|^\S*Error\b")
_FALSE_ALARM = re.compile(r"myelinCache\.h|The timing cache will not be used")  # 8.5 says so, and then uses it
_LAYERS = re.compile(r"(?:After [\w -]+|Original): ([0-9]+) layers")
_RUNNER = re.compile(r"Timing Runner: (.*) \(([^()]*)\)\s*$")
_COMPILERS = ("PointWiseV2", "Myelin")  # the first layer of a kind holds the count up for a minute or more
_NO_MEMORY = re.compile(
    r"(?i)out ?of ?_?memory|OUT_OF_MEMORY|bad_alloc|MemoryError|cannot allocate memory|could not be allocated"
    r"|failed to map segment|memory is insufficient|insufficient memory|initialization failure with error:? 2\b"
    r"|allocation failed|unable to allocate|too little memory|NvMapMemAlloc"
)
_SKIPPED = re.compile(r"Skipping tactic|Tactic Device request|Fall back to CPU graph reduction")  # an error in 8.0
_SKIPPED_FOR_MEMORY = re.compile(r"insuff?icient memory|oom error")  # 8.2 misspells it
_AFTER_SKIPPING = "Try decreasing the workspace size"
_NO_TACTIC = re.compile(r"Could not find any implementation|insufficient workspace|[Ii]nsufficient scratch")


class Digest:
    """What one attempt's log says."""

    def __init__(self) -> None:
        self.errors: Deque[str] = collections.deque(maxlen=40)
        self.tail: Deque[str] = collections.deque(maxlen=400)  # all but the chatter
        self._shortages: List[str] = []  # failed allocations that TensorRT has not got over yet
        self._restart()

    def _restart(self) -> None:
        self._move_on()
        self._total = self._costed = self._conversions = 0
        self._timed: Set[str] = set()
        self._selected = self._compiling = False

    def _move_on(self) -> None:
        """The builder is at its next layer or phase, so it has coped with all that it lacked before."""
        self._forgive()
        self._skipped_for_memory = False

    def _forgive(self) -> None:
        for line in self._shortages:
            for kept in (self.tail, self.errors):
                if line in kept:
                    kept.remove(line)
        self._shortages = []

    def read(self, line: str) -> None:
        if line.startswith(OWN):  # a new phase
            self._restart()
        elif _FALSE_ALARM.search(line) or _AFTER_SKIPPING in line:
            return
        elif _SKIPPED.search(line):
            if _SKIPPED_FOR_MEMORY.search(line) or _NO_MEMORY.search(line):
                self._forgive()  # the failed allocations just before were this tactic's
                self._skipped_for_memory = True
            elif not _CHATTER.search(line):
                self.tail.append(line)
        elif not _CHATTER.search(line):
            self.tail.append(line)
            if _NO_MEMORY.search(line):
                self._shortages.append(line)
            if _ERROR.search(line):
                self.errors.append(line)
        elif "Computing costs for" in line:
            self._costed += 1
            self._move_on()
        elif "Autotuning Reformat" in line:
            self._conversions += 1
        elif "Timing Runner" in line:  # older versions have no other sign that a layer has begun
            runner = _RUNNER.search(line)
            self._compiling = bool(runner and runner.group(2) in _COMPILERS)
            if runner and not runner.group(2).startswith("Reformat") and runner.group(1) not in self._timed:
                self._timed.add(runner.group(1))
                self._move_on()
        elif "tactics selection completed" in line:
            self._selected = True
            self._move_on()
        elif not self._costed and not self._timed:
            layers = _LAYERS.search(line)
            self._total = int(layers.group(1)) if layers else self._total

    @property
    def layers(self) -> Optional[Tuple[int, int]]:
        """Done, and in all, after fusion; None until the builder has counted them."""
        if not self._total:
            return None
        begun = max(self._costed, len(self._timed), 1)
        return self._total if self._selected else min(begun, self._total) - 1, self._total

    @property
    def status(self) -> str:
        layers = self.layers
        if layers is None:
            return ""
        if self._costed or self._timed:
            compiling = self._compiling and not self._selected
            return "{}/{} layers".format(*layers) + (" (compiling kernels)" if compiling else "")
        before = "conversions timed: {}".format(self._conversions) if self._conversions else "fusing"
        return "{}/{} layers ({})".format(*layers, before)

    def lacks_memory(self, reason: str) -> bool:
        return bool(self._shortages or _NO_MEMORY.search(reason)) or self.skipped_every_tactic()

    def skipped_every_tactic(self) -> bool:
        """A tactic that is skipped for memory does harm only where its layer has no other."""
        return self._skipped_for_memory and self.lacks_tactic()

    def lacks_tactic(self) -> bool:
        return any(_NO_TACTIC.search(line) for line in self.errors)


class LogFile:
    """The whole log of a build, every attempt included. A full disk costs the log, not the build."""

    def __init__(self, path: Optional[Path], keep: bool = False) -> None:
        self.path = path
        self._file: Optional[BinaryIO] = path.open("ab" if keep else "wb", buffering=0) if path else None

    def write(self, data: bytes) -> None:
        try:
            if self._file is not None:
                self._file.write(data)
        except OSError:
            self.close()

    def remark(self, text: str) -> None:
        self.write((OWN + text + "\n").encode("utf-8", "backslashreplace"))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
