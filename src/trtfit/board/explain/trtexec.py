"""How a trtexec run ended, or that it did not."""

import re
from typing import Iterator, List

from .findings import BUILD, CONVERT, Cure, Finding, Role
from .log import Log, Span

_MARK = re.compile(r"(RUNNING|PASSED|FAILED) TensorRT(?:-RTX)?\.")
_WORKSPACE = re.compile(r"(?:--workspace=|Workspace: |workspace: ?)([0-9]{1,7})")
_BATCH = re.compile(r"--maxShapes=\S{1,100}?:([0-9]{1,4})x")


def passed_spans(log: Log) -> List[Span]:
    """The start and end of each run that passed."""
    start, spans = 0, []
    for mark in _MARK.finditer(log.text):
        if mark.group(1) == "PASSED":
            spans.append((start, mark.start()))
        start = mark.end()
    return spans


def last_run_passed(log: Log) -> bool:
    return _MARK.findall(log.text)[-1:] == ["PASSED"]


def run_around(log: Log, position: int) -> Log:
    """The log without the runs before and after the one at `position`."""
    starts = [mark.start() for mark in _MARK.finditer(log.text) if mark.group(1) == "RUNNING"]
    before, after = [each for each in starts if each <= position], [each for each in starts if each > position]
    if len(starts) < 2:
        return log
    return log.without([(0, before[-1] if before else 0), (after[0] if after else len(log.text), len(log.text))])


def unfinished(log: Log) -> Iterator[Finding]:
    """For a log with no error in it: a build that began and has not ended."""
    began = log.has("RUNNING TensorRT.trtexec", "=== Build Options ===")
    if not began or log.has("PASSED TensorRT", "Engine built in", "Starting inference", "Engine loaded in"):
        return
    meaning = (
        "The log holds no error: it stops while trtexec is still building the engine. TensorRT times every kernel "
        "and prints nothing meanwhile, which can take an hour on a small Jetson. If the board froze, it ran out of "
        "memory."
    )
    burdens = _burdens(log)
    if burdens:
        meaning += " This build is made slower and hungrier by {}.".format(", ".join(burdens))
    advice = (
        "Wait while tegrastats shows a busy GPU and free RAM. Otherwise build again with a smaller batch and "
        "workspace. `trtfit build` shows its progress, sizes the workspace from the free memory and stops before the "
        "board freezes."
    )
    yield Finding(
        "still-building",
        Role.SYMPTOM,
        len(log.text.rstrip()) - 1,
        meaning,
        Cure(advice, (CONVERT + " --batch 1", BUILD)),
    )


def _burdens(log: Log) -> List[str]:
    batch, workspace = _BATCH.search(log.text), _WORKSPACE.search(log.text)
    burdens = []
    if batch and int(batch.group(1)) > 1:
        burdens.append("a batch of up to " + batch.group(1))
    if workspace and int(workspace.group(1)) > 1024:
        burdens.append("a workspace of {} MB".format(workspace.group(1)))
    if log.has("Precision: FP32+FP16"):
        burdens.append("timing both FP32 and FP16 kernels")
    return burdens
