"""Where an engine's time goes, by kind of layer, as TensorRT's own profiler sees it.

    python benchmarks/layers.py ENGINE... [--each]

The engines are files in an `engines` folder, whose logs name the kinds. It needs TensorRT 8, and fixed shapes. The
profiler adds about 3 microseconds to each layer.
"""

import argparse
import collections
import re
from pathlib import Path

import numpy as np
import tensorrt as trt

from trtfit.board.device import cuda

RUNS = 30


class Profiler(trt.IProfiler):
    def __init__(self) -> None:
        super().__init__()
        self.times: dict[str, list[float]] = collections.defaultdict(list)

    def report_layer_time(self, name: str, milliseconds: float) -> None:
        self.times[name].append(milliseconds)


def layer_times(path: Path) -> dict[str, float]:
    """In milliseconds."""
    runtime = trt.Runtime(logger := trt.Logger(trt.Logger.ERROR))
    trt.init_libnvinfer_plugins(logger, "")
    engine = runtime.deserialize_cuda_engine(path.read_bytes())
    context = engine.create_execution_context()
    context.profiler = profiler = Profiler()
    # Room for any layout: three channels of FP16 take at most 16 bytes.
    memory = [cuda.DeviceMemory(16 * int(np.prod(engine.get_tensor_shape(name)))) for name in engine]
    for _ in range(RUNS):
        context.execute_v2([block.address for block in memory])
    return {name: float(np.median(times)) for name, times in profiler.times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engines", nargs="+", type=Path)
    parser.add_argument("--each", action="store_true", help="list every layer too")
    args = parser.parse_args()
    for path in args.engines:
        log = path.with_suffix(".log").read_text("utf-8", "replace")
        listed = {name: rest for *rest, name in re.findall(r"(?m)^Layer\((\w+)\): ((.*?), Tactic: .*)", log)}
        with cuda.Current():
            times = layer_times(path)
        kinds = collections.defaultdict(list)
        print(f"{path}: {sum(times.values()):.3f} ms")
        for name, milliseconds in times.items():
            kind, line = listed.get(name, ("other", name))
            kinds[kind].append(milliseconds)
            if args.each:
                print(f"    {milliseconds:.4f} {kind} {line}")
        for kind, own in sorted(kinds.items(), key=lambda pair: -sum(pair[1])):
            print(f"  {sum(own):.3f} ms in {len(own)} of {kind}")


if __name__ == "__main__":
    main()
