"""Memory that ran out, as TensorRT, the shell, the kernel and tegrastats each tell it."""

import re
from typing import Iterator

from .findings import BUILD, CONVERT, Cure, Finding, Role, Sign, match
from .log import Log

# The word alone on its line, or in one of the shells' job reports; not "Killed" in a sentence.
_KILLED = re.compile(r"(?:Killed|killed|KILLED)(?:[ \t*`\"']{0,8}$| {2,40}\S)", re.MULTILINE)
_BEFORE_KILLED = re.compile(r"(?:^|[\]:0-9>+.])[ \t*`\"']*$")
_VICTIM = re.compile(r"Killed process [0-9]{1,9} \(([^)\n]{1,40})\)[^\n]{0,80}?anon-rss:([0-9]{1,12})kB")
_REQUESTED = re.compile(r"memory on requested size of ([0-9]{1,15})")
_RAM = re.compile(r"RAM(?<!IRAM)\s{1,4}([0-9]{1,7})/([1-9][0-9]{0,6}) ?MB")
_SWAP = re.compile(r"SWAP\s{1,4}([0-9]{1,7})/([0-9]{1,7}) ?MB")
_TEMPERATURE = re.compile(r"\b(?:[BM]?CPU|GPU|cpu|gpu|tj)@([0-9]{2,3})(?:\.[0-9]{1,3})?C")
_FULL = 0.93  # of RAM: the kernel's reserves keep the figure from ever reaching the total
_HOT = 95  # degrees Celsius, about where Jetsons start to throttle

_GUARDED_BUILD = Cure(
    "Build in a process of its own, with no TensorFlow or PyTorch loaded, a small workspace and a batch of 1. "
    "`trtfit build` sizes the workspace from the free memory and stops before the board freezes. Closing the desktop "
    "frees about 800 MB more. Swap helps only in part, because GPU memory cannot be swapped out.",
    (CONVERT + " --batch 1", BUILD),
)
_WITHOUT_TENSORFLOW = Cure(
    "Leave TF-TRT out. Convert the frozen graph or SavedModel on any PC, then build on the board, which needs no "
    "TensorFlow. More swap will not do, because GPU memory cannot be swapped out.",
    (CONVERT, BUILD),
)


def _victim(log: Log) -> str:
    found = _VICTIM.search(log.text)
    if not found:
        return ""
    return "It ended {}, which held {} MB besides its GPU memory.".format(found.group(1), int(found.group(2)) // 1024)


def _requested(log: Log) -> str:
    sizes = [int(size) for size in _REQUESTED.findall(log.text)]
    return "The last request that was turned down is {} MiB.".format(-(-sizes[-1] // 2**20)) if sizes else ""


_DEVICE_FULL = ("Device memory is insufficient to use tactic",)
_SKIPPED_FOR_MEMORY = (
    "insufficient memory on requested size",
    "insuficient memory on requested size",  # sic, in 8.2
    "oom error on requested size",
    *_DEVICE_FULL,
)
SIGNS = (
    Sign(
        "out-of-gpu-memory",
        Role.CAUSE,
        (
            "Requested amount of GPU memory",
            "OutOfMemory Error in",
            "Out of memory error during getBestTactic",
            "Error Code 2: OutOfMemory",
            "Cuda Runtime (out of memory)",
            "Cuda Error in allocate: 2",
            "DefaultAllocator::allocate: 2",
            "Cuda failure: out of memory",
            "CUDA_ERROR_OUT_OF_MEMORY",
            "CUDA out of memory",
            "cudaErrorMemoryAllocation",
            "cuMemAlloc failed: out of memory",
            "NvMapMemAllocInternalTagged",
        ),
        "The GPU ran out of memory. A larger workspace, which TensorRT may suggest, makes that worse.",
        _GUARDED_BUILD,
        echoes=("Try increasing the workspace size", "NvMapMemHandleAlloc: error", *_SKIPPED_FOR_MEMORY),
    ),
    Sign(
        "oom-killer",
        Role.CAUSE,
        ("invoked oom-killer", "Out of memory: Kill", "oom_reaper: reaped", "oom-kill:constraint"),
        "The system ran out of memory, and the kernel killed a process to free some.",
        _GUARDED_BUILD,
        _victim,
    ),
    Sign(
        "out-of-host-memory",
        Role.CAUSE,
        ("std::bad_alloc", "[Errno 12] Cannot allocate memory", "virtual memory exhausted"),
        "The process ran out of memory.",
        _GUARDED_BUILD,
    ),
    Sign(
        "killed",
        Role.SYMPTOM,
        ("exit code 137", "exit status 137", "exited with code 137", "OOMKilled: true", "Signals.SIGKILL"),
        "The process was killed from outside, almost always by the kernel when the system runs out of memory. "
        "`dmesg` confirms it. On a Jetson, CPU and GPU share that memory.",
        _GUARDED_BUILD,
    ),
)
_NO_IMPLEMENTATION = "Could not find any implementation for node"
_MIXED_TYPES = "f32 vs. expected type:f16"
_WORKSPACE = ("Try increasing the workspace size", "due to insufficient workspace", *_SKIPPED_FOR_MEMORY)
_RAISE_WORKSPACE = (
    "`--workspace=1024` for trtexec up to 8.2, whose default is only 16 MiB, and `--memPoolSize=workspace:1024` from "
    "8.4. `trtfit build` sizes it from the free memory."
)


def find(log: Log) -> Iterator[Finding]:
    """Findings about memory, in a log cleared of the kernels that `tactics` found harmless.

    With TF-TRT in the log, it is TensorFlow that took the memory.
    """
    tf_trt = log.has("tf2tensorrt", "TRTEngineOp", "contrib/tensorrt")
    for finding in _shortages(log):
        if tf_trt and finding.cure is _GUARDED_BUILD:
            meaning = (
                " Under TF-TRT, TensorFlow reserves nearly all free memory for itself, and TensorRT needs its own "
                "on top."
            )
            finding = finding._replace(meaning=finding.meaning + meaning, cure=_WITHOUT_TENSORFLOW)
        yield finding
    yield from _no_implementation(log)


def _shortages(log: Log) -> Iterator[Finding]:
    yield from match(log, SIGNS)
    killed = SIGNS[-1]
    for word in _KILLED.finditer(log.text):
        if _BEFORE_KILLED.search(log.text[max(word.start() - 12, 0) : word.start()].rpartition("\n")[2]):
            yield killed.at(word.start())
            break
    yield from _tegrastats(log)


def _no_implementation(log: Log) -> Iterator[Finding]:
    position = log.find(_NO_IMPLEMENTATION)
    if position is None:
        return
    if log.has(*_DEVICE_FULL):
        name, cure = "no-kernel-fits", _GUARDED_BUILD
        meaning = (
            "The builder found no kernel for one layer, most likely for lack of GPU memory: the last one that it "
            "tried needed more than was free. A larger workspace does not help with that."
        )
    elif log.has(_MIXED_TYPES):
        name, cure = "mixed-precision", Cure("Build in FP32, with `--precision fp32` for trtfit.")
        meaning = "The builder fused some layers that are held in FP32, and gave a constant among them the type FP16."
    elif log.has(*_WORKSPACE):
        name, cure = "workspace-too-small", Cure("Raise the workspace: " + _RAISE_WORKSPACE, (CONVERT, BUILD))
        meaning = "No kernel for one layer fitted into the memory that the builder had. " + _requested(log)
    else:
        advice = "Convert the model, which fixes its shapes and types. Or try a larger workspace: " + _RAISE_WORKSPACE
        name, cure = "no-implementation", Cure(advice, (CONVERT, BUILD))
        meaning = (
            "The builder found no kernel for one layer. The usual reason is too small a workspace; the others are a "
            "type or a dynamic shape that no kernel takes. This log does not say which."
        )
    yield Finding(name, Role.SYMPTOM, position, meaning.strip(), cure, (_NO_IMPLEMENTATION, _MIXED_TYPES, *_WORKSPACE))


def _tegrastats(log: Log) -> Iterator[Finding]:
    first = _RAM.search(log.text)
    if first is None:
        return
    peak = max(_RAM.finditer(log.text), key=lambda sample: int(sample.group(1)))
    start, used, total = int(first.group(1)), int(peak.group(1)), int(peak.group(2))
    swap = max((int(sample.group(1)) for sample in _SWAP.finditer(log.text)), default=0)
    course = "rose from {} to {}".format(start, used) if used > start else "stood at {}".format(used)
    figures = "RAM in use {} of {} MB{}.".format(course, total, ", with {} MB in swap".format(swap) if swap else "")
    if used >= _FULL * total:
        meaning = "The board ran out of memory, which its CPU and GPU share. " + figures
        yield Finding("memory-full", Role.CAUSE, peak.start(), meaning, _GUARDED_BUILD)
    else:
        yield Finding("memory-to-spare", Role.HARMLESS, peak.start(), "Memory was not short. " + figures)

    hottest = max(_TEMPERATURE.finditer(log.text), key=lambda sample: int(sample.group(1)), default=None)
    if hottest and int(hottest.group(1)) >= _HOT:
        meaning = "The chip reached {} C, where it slows down or switches off.".format(hottest.group(1))
        cure = Cure("Check the heat sink and the fan, or choose a lower power mode with nvpmodel.")
        yield Finding("overheating", Role.CAUSE, hottest.start(), meaning, cure)
