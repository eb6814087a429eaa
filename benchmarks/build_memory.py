"""A plain build beside `trtfit build`, on machines with too little memory. It needs TensorRT-RTX, and no GPU.

    python benchmarks/build_memory.py [MB[+SWAP_MB]]...

Each machine is a User-Mode Linux (Debian's package user-mode-linux), so the limit and the out-of-memory killer are a
real kernel's, and the host is never short of memory. The guest can write only to a temporary folder.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PLAIN = Path(__file__).resolve().parents[1] / "tests/support/plain_build.py"
LAYERS, CHANNELS = 6, 512  # 54 MB of weights
INIT = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin PYTHONPYCACHEPREFIX=/mnt/bytecode
mount -t proc proc /proc
mount -t hostfs -o {folder} work /mnt && cd /mnt
if [ -s swap ]; then mkswap -q /dev/ubda && swapon /dev/ubda; fi
{python} {plain} model.onnx >/dev/null 2>&1
echo "plain ended with $?"
({python} -m trtfit build model.onnx --rebuild; echo "trtfit ended with $?") 2>&1 | cat
echo o >/proc/sysrq-trigger
sleep 60
"""


def write_model(path: Path) -> None:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for index in range(LAYERS):
        kernel = random.normal(0, 0.02, (CHANNELS, CHANNELS, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(kernel, f"w{index}"))
        nodes.append(helper.make_node("Conv", [f"x{index}", f"w{index}"], [f"c{index}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{index}"], [f"x{index + 1}"]))
    ends = [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, CHANNELS, 19, 19]) for n in (0, LAYERS)]
    graph = helper.make_graph(nodes, "convolutions", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def try_machine(folder: Path, machine: str) -> str:
    memory, _, swap = machine.partition("+")
    with (folder / "swap").open("wb") as file:
        file.truncate(int(swap or 0) << 20)
    command = ["linux.uml", f"mem={memory}M", "rootfstype=hostfs", "rootflags=/", "ro", f"init={folder}/init"]
    command += ["con=null", "con0=null,fd:1", f"uml_dir={folder}", "loglevel=0", f"ubda={folder}/swap"]
    lines = []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as guest:
        for line in guest.stdout:
            lines.append((time.monotonic(), line))
            print(line, end="", file=sys.stderr)
    text = "".join(line for _, line in lines)
    plain, trtfit = (int(status) for status in re.findall(r"ended with (\d+)$", text, re.MULTILINE))
    moments = [moment for moment, line in lines if re.match(r"\[\d+:|trtfit ended", line)]
    retries = text.count("Trying again")
    outcome = {0: "an engine", 1: "refused"}.get(trtfit, f"status {trtfit}")
    outcome += " before starting" if "cannot fit" in text else f", attempt {retries + 1}"
    plain_outcome = {0: "an engine", 137: "Killed"}.get(plain, f"status {plain}")
    return f"| {memory} | {swap or 0} | {plain_outcome} | {outcome} | {np.diff(moments).max():.1f} |"


def main(machines: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_model(folder / "model.onnx")
        names = {"folder": folder, "python": sys.executable, "plain": PLAIN}
        (folder / "init").write_text(INIT.format(**{key: shlex.quote(str(name)) for key, name in names.items()}))
        os.chmod(folder / "init", 0o755)
        rows = [try_machine(folder, machine) for machine in machines]
    print("| memory, MB | swap, MB | plain build | trtfit build | longest silence, s |", "| --- " * 5 + "|", sep="\n")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] or ["150", "250", "250+500"])
