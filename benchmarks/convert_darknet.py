"""Time and peak memory of `trtfit convert` on full-size Darknet models, with generated weights.

    python benchmarks/convert_darknet.py yolov3.cfg yolov4.cfg [-- MORE FLAGS OF CONVERT]

Each conversion is a process of its own, and includes its verification against OpenCV. Linux only. Exits with 1 if a
conversion fails, or if a model of 200 MB or more takes over five times its size in memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GENERATOR = Path(__file__).parents[1] / "tests" / "support" / "darknet.py"
FULL_SIZE = 200e6  # below this, the interpreter and its libraries outweigh the model
MAX_RATIO = 5


def measure(cfg: Path, flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        weights, log = Path(folder, "model.weights"), Path(folder, "log")
        subprocess.run([sys.executable, GENERATOR, cfg, weights], check=True)
        command = ["convert", cfg, "--weights", weights, "-o", Path(folder, "bundle"), "--target", "jetpack-4.6.1"]
        start = time.perf_counter()
        with log.open("w") as output:
            process = subprocess.Popen([sys.executable, "-m", "trtfit", *command, *flags], stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        seconds, size, peak = time.perf_counter() - start, weights.stat().st_size, usage.ru_maxrss * 1024
        if status:
            print(f"{cfg.name} failed:\n{log.read_text()}")
            return False
        judge = "OpenCV" if "as OpenCV reads them" in log.read_text() else "no second reader"
    print(
        f"| {cfg.name} | {size / 1e6:.0f} MB | {seconds:.0f} s | {usage.ru_utime + usage.ru_stime:.0f} s "
        f"| {peak / 1e6:.0f} MB | {peak / size:.1f} | {judge} |",
        flush=True,
    )
    return size < FULL_SIZE or peak < MAX_RATIO * size


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if not split:
        sys.exit(__doc__)
    print("| model | weights | time | CPU time | peak memory | peak / weights | agrees with |\n" + "| --- " * 7 + "|")
    passed = [measure(Path(cfg), arguments[split + 1 :]) for cfg in arguments[:split]]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
