"""Times `trtfit check` on each model, and `trtfit --help`, as whole processes.

    python benchmarks/check_speed.py MODEL.onnx ... [--target T] [--runs N]

Each figure is the best of N runs. The floor is a process that only imports the libraries that `check` needs.
"""

import argparse
from pathlib import Path

from process import measure_success


def best(command, runs):
    """Seconds by the clock and of the processor; on a busy machine only the second means anything."""
    measured = [measure_success(*command, worst_code=1) for _ in range(runs)]
    return min(run.seconds for run in measured), min(run.processor_seconds for run in measured)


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
