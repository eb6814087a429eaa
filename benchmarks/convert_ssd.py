"""Time and peak memory of `trtfit convert` on Object Detection API exports, for six targets.

    python benchmarks/convert_ssd.py MODEL.onnx...

Each conversion is a fresh process. The yardstick is a process that only imports ONNX Runtime and loads the model.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = ("jetpack-4.4", "jetpack-4.6", "jetpack-5.1", "jetpack-6.2", "trt-11", "rtx")
_LOAD = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])"


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak MB of a Python process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    print("| Model | Slowest target, s | Peak, MB | Time over loading it |\n| --- | --- | --- | --- |")
    for model in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                measure("-m", "trtfit", "convert", str(model), "-o", folder + "/b", "--target", each)
                for each in TARGETS
            ]
        seconds, megabytes = map(max, zip(*runs, strict=True))
        ratio = seconds / measure("-c", _LOAD, str(model))[0]
        print(f"| {model.parent.name}/{model.name} | {seconds:.1f} | {megabytes:.0f} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
