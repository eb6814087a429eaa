"""Times `trtfit check` on each model, and `trtfit --help`, as whole processes.

    python benchmarks/check_speed.py MODEL.onnx ... [--target T] [--runs N]

Each figure is the best of N runs. The floor is a process that only imports the libraries that `check` needs.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path


def best(command, runs):
    """Seconds by the clock and of the processor; on a busy machine only the second means anything."""
    figures = []
    for _ in range(runs):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        clock, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode > 1 or "Traceback" in done.stderr:
            sys.exit(done.stderr)
        figures.append((clock, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))
    return [min(column) for column in zip(*figures, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--target", default="trt-7.1", help="the default has the most to find")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    commands = {"the floor": ["-c", "import onnx_ir, onnxruntime"], "`trtfit --help`": ["-m", "trtfit", "--help"]}
    for path in args.models:
        commands[f"{path.parent.name}/{path.name}"] = ["-m", "trtfit", "check", str(path), "--target", args.target]
    print("| process | seconds | of the processor | times the floor |\n| --- | --: | --: | --: |")
    floor = None
    for name, command in commands.items():
        clock, processor = best(command, args.runs)
        floor = floor or processor
        print(f"| {name} | {clock:.2f} | {processor:.2f} | {processor / floor:.1f} |", flush=True)


if __name__ == "__main__":
    main()
