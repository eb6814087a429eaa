"""Time and peak memory of `trtfit convert` on full-size Darknet models, with generated weights.

    python benchmarks/convert_darknet.py yolov3.cfg yolov4.cfg [-- MORE FLAGS OF CONVERT]

Each conversion is a process of its own, and includes its verification against OpenCV. Linux only. Exits with 1 if a
conversion fails, or if a model of 200 MB or more takes over five times its size in memory.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from process import measure_success

GENERATOR = Path(__file__).parents[1] / "tests" / "support" / "darknet.py"
FULL_SIZE_MB = 200  # below this, the interpreter and its libraries outweigh the model
MAX_RATIO = 5


def within_memory(cfg: Path, flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "model.weights")
        subprocess.run([sys.executable, GENERATOR, cfg, weights], check=True)
        command = ["convert", cfg, "--weights", weights, "-o", Path(folder, "bundle"), "--target", "jetpack-4.6.1"]
        run, size = measure_success("-m", "trtfit", *command, *flags), weights.stat().st_size / 1e6
    judge = "OpenCV" if "as OpenCV reads them" in run.output else "no second reader"
    print(
        f"| {cfg.name} | {size:.0f} MB | {run.seconds:.0f} s | {run.processor_seconds:.0f} s "
        f"| {run.megabytes:.0f} MB | {run.megabytes / size:.1f} | {judge} |",
        flush=True,
    )
    return size < FULL_SIZE_MB or run.megabytes < MAX_RATIO * size


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if not split:
        sys.exit(__doc__)
    print("| model | weights | time | CPU time | peak memory | peak / weights | agrees with |\n" + "| --- " * 7 + "|")
    passed = [within_memory(Path(cfg), arguments[split + 1 :]) for cfg in arguments[:split]]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
