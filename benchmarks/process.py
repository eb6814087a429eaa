"""Measures a Python process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Run(NamedTuple):
    code: int
    output: str  # both streams
    seconds: float
    processor_seconds: float
    megabytes: float  # Linux counts at least what this process held when it started that one


def measure(*arguments: object) -> Run:
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds, processor = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Run(os.waitstatus_to_exitcode(status), output, seconds, processor, usage.ru_maxrss * 1024 / 1e6)


def measure_success(*arguments: object, worst_code: int = 0) -> Run:
    run = measure(*arguments)
    if not 0 <= run.code <= worst_code or "Traceback" in run.output:
        sys.exit(run.output)
    return run
