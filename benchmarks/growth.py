"""Shows that ten times the input takes about ten times as long: graphs for check and convert, logs for explain.

    python benchmarks/growth.py [--nodes 400] [--log-kb 1000] [--target T]

Figures are processor seconds inside one process, after a warm-up, so that start-up does not flatter the ratios.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import trtfit
from trtfit import rules, targets
from trtfit.board.explain import explain_log
from trtfit.graph import files

LOG_LINE = "[01/02/2024-03:04:05] [V] [TRT] Tactic: 0x5e7d1125e7896624 Time: 0.0123 for node Conv_12 + Relu_13\n"


def write_chain(path: Path, nodes: int) -> Path:
    """Blocks of four nodes: one to keep, one to fold, and two that TensorRT 7.1 needs repaired."""
    body, weights = [], []
    for block in range(nodes // 4):
        weights.append(numpy_helper.from_array(np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1), f"w{block}"))
        body += [
            helper.make_node("Conv", [f"x{block}", f"w{block}"], [f"c{block}"]),
            helper.make_node("HardSwish", [f"c{block}"], [f"h{block}"]),
            helper.make_node("Shape", [f"h{block}"], [f"s{block}"]),
            helper.make_node("Reshape", [f"h{block}", f"s{block}"], [f"x{block + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{end}", 1, [1, 4, 8, 8]) for end in (0, nodes // 4))
    graph = helper.make_graph(body, "chain", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=400)
    parser.add_argument("--log-kb", type=int, default=1000)
    parser.add_argument("--target", default="trt-7.1")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        graphs = [write_chain(folder / f"{nodes}.onnx", nodes) for nodes in (args.nodes, 10 * args.nodes)]
        logs = [LOG_LINE * (times * args.log_kb * 1000 // len(LOG_LINE)) + "Killed\n" for times in (1, 10)]
        jobs = {
            f"check, {args.nodes} nodes": (graphs, lambda it: rules.check(files.load(it), targets.find(args.target))),
            f"convert, {args.nodes} nodes": (graphs, lambda it: trtfit.convert(it, folder / "b", target=args.target)),
            f"explain, {args.log_kb} kB": (logs, lambda it: explain_log(it).render()),
        }
        print("| job | seconds | at ten times the size | ratio |\n| --- | --: | --: | --: |")
        for name, ((small, large), job) in jobs.items():
            seconds = []
            for item in (small, small, large):
                start = time.process_time()
                with contextlib.redirect_stderr(io.StringIO()):
                    job(item)
                seconds.append(time.process_time() - start)
            print(f"| {name} | {seconds[1]:.2f} | {seconds[2]:.2f} | {seconds[2] / seconds[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
