"""Time and peak memory of `trtfit convert` on Object Detection API exports, for six targets.

    python benchmarks/convert_ssd.py MODEL.onnx...

Each conversion is a fresh process. The yardstick is a process that only imports ONNX Runtime and loads the model.
"""

import sys
import tempfile
from pathlib import Path

from process import measure_success

TARGETS = ("jetpack-4.4", "jetpack-4.6", "jetpack-5.1", "jetpack-6.2", "trt-11", "rtx")
_LOAD = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])"


def main() -> None:
    print("| Model | Slowest target, s | Peak, MB | Time over loading it |\n| --- | --- | --- | --- |")
    for model in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                measure_success("-m", "trtfit", "convert", model, "-o", folder + "/b", "--target", each)
                for each in TARGETS
            ]
        seconds, megabytes = max(run.seconds for run in runs), max(run.megabytes for run in runs)
        ratio = seconds / measure_success("-c", _LOAD, model).seconds
        print(f"| {model.parent.name}/{model.name} | {seconds:.1f} | {megabytes:.0f} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
