"""Times `trtfit build` with no timing cache, with a warm one, and with nothing to do. It needs an idle GPU.

    python3 benchmarks/build_cache.py BUNDLE [PRECISION [CACHE_FOLDER]]

Each time is that of the whole command, proof included. CACHE_FOLDER must be new; the warm cache stays in it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(command, cache):
    """Seconds in all, and the longest silence."""
    environment = dict(os.environ, TRTFIT_CACHE=str(cache))
    moments = [time.monotonic()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as process:
        for line in process.stdout:
            moments.append(time.monotonic())
            print(line.decode("ascii", "replace"), end="", file=sys.stderr)
    moments.append(time.monotonic())
    if process.returncode:
        sys.exit("the build failed")
    return moments[-1] - moments[0], max(later - earlier for earlier, later in zip(moments, moments[1:]))  # noqa: B905


def main(bundle, precision="fp16", cache=None):
    with tempfile.TemporaryDirectory() as scratch:
        copy, cache = Path(scratch, "bundle"), Path(cache or Path(scratch, "cache"))
        cache.mkdir(parents=True)
        shutil.copytree(bundle, copy, ignore=shutil.ignore_patterns("engines"))
        build = [sys.executable, str(copy / "trtfit.pyz"), "build", "--precision", precision]
        runs = [("cold", build), ("warm timing cache", [*build, "--rebuild"]), ("unchanged", build)]
        times = [(name, *timed(command, cache)) for name, command in runs]
    print("| build | seconds | times faster | longest silence, s |\n| --- | --- | --- | --- |")
    for name, seconds, silence in times:
        print(f"| {name} | {seconds:.1f} | {times[0][1] / seconds:.1f} | {silence:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
