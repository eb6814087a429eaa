"""The checks, each giving one line of the report."""

import importlib.util
import platform
import re
import shlex
import sys
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Optional

from ...core.facts.jetson import JETPACKS, dotted
from ..device import machine, memory, own_target
from ..device.adapter import Library
from . import trials
from .trials import Report

COMFORTABLE_MB = 2500  # a small detector's build, with room to spare
SWAP_FILE = (
    "sudo fallocate -l 4G /swapfile && sudo chmod 600 /swapfile && sudo mkswap /swapfile && sudo swapon /swapfile"
)


class Finding(NamedTuple):
    topic: str
    fact: str
    cure: Optional[str] = None  # set where the fact is a problem


def examine(root: Path = machine.ROOT, trial: Callable[[str], Report] = trials.run) -> Iterator[Finding]:
    jetson = machine.jetson(root)
    yield from _board(jetson)
    yield Finding("Python", "{} ({})".format(platform.python_version(), sys.executable))
    numpy = trial("numpy")
    yield _numpy(numpy, jetson)
    tensorrt = trial("tensorrt")
    library = Library(*tensorrt["library"]) if "library" in tensorrt else None
    yield _tensorrt(tensorrt, library, jetson, root)
    if library is not None:
        plugins = [name for name in tensorrt["plugins"] if re.fullmatch("(Batched|Efficient)NMS(Dynamic)?_TRT", name)]
        yield Finding("NMS plugins", ", ".join(plugins) or "none; the `plain` and `none` forms need none")
    if "error" not in numpy:
        yield _cuda(trial("cuda"), jetson)
        yield _nvrtc(trial("nvrtc"), jetson)
    if importlib.util.find_spec("PIL") is None and importlib.util.find_spec("cv2") is None:
        cure = "sudo apt install python3-pil" if jetson else _pip("pillow")
        yield Finding("Pictures", "neither Pillow nor OpenCV is here, so `run` cannot read picture files", cure)
    yield from _memory(jetson, root)
    mode = machine.power_mode(root)
    if mode is not None:
        yield _power(mode)
    yield _target(library, jetson)


def _pip(package: str) -> str:
    return "{} -m pip install {}".format(shlex.quote(sys.executable), package)


def _board(jetson: Optional[machine.Jetson]) -> Iterator[Finding]:
    if jetson is None:
        yield Finding("Machine", "not a Jetson ({} {})".format(platform.system(), platform.machine()))
        return
    if jetson.board is None and not jetson.model:
        cure = "in a container the device tree is hidden: run this on the host, or name --board yourself"
        yield Finding("Board", "a Jetson of unknown kind", cure)
    else:
        yield Finding("Board", jetson.model or (jetson.board.title if jetson.board else ""))
    if jetson.l4t is None:
        yield Finding("JetPack", "unknown: neither /etc/nv_tegra_release nor nvidia-l4t-core is here")
    elif jetson.jetpack is None and jetson.l4t < JETPACKS[0].l4t:
        yield Finding("JetPack", "older than 4.4 (L4T {})".format(dotted(jetson.l4t)), "flash JetPack 4.4 or later")
    else:
        name = dotted(jetson.jetpack.version) if jetson.jetpack else "newer than this trtfit"
        yield Finding("JetPack", "{} (L4T {})".format(name, dotted(jetson.l4t)))


def _numpy(report: Report, jetson: Optional[machine.Jetson]) -> Finding:
    if "error" not in report:
        return Finding("NumPy", report["version"])
    cure = "sudo apt install python3-numpy" if jetson else _pip("--force-reinstall numpy")
    if "SIGILL" in report["error"] and jetson:
        cure = "export OPENBLAS_CORETYPE=ARMV8   (NumPy 1.19.5's wheel takes this CPU for another)"
    return Finding("NumPy", "does not load: " + report["error"], cure)


def _tensorrt(report: Report, library: Optional[Library], jetson: Optional[machine.Jetson], root: Path) -> Finding:
    if library is not None:
        old = not library.rtx and library.line < (7, 1)
        return Finding("TensorRT", library.title, "upgrade to TensorRT 7.1 or later" if old else None)
    if "error" in report:
        cure = "install the Python binding and the libraries in the same version, and for this CUDA"
        if jetson:
            cure = "remove any tensorrt that pip installed, then: sudo apt install --reinstall python3-libnvinfer"
        if jetson and re.search("libnvdla|libnvmedia|libcuda", report["error"]):
            cure = "in a container, start it with --runtime nvidia; else: sudo apt install --reinstall nvidia-jetpack"
        return Finding("TensorRT", "is installed but does not load: " + report["error"], cure)
    bindings = sorted(root.glob("usr/lib/python3*/dist-packages/tensorrt"))
    if not bindings:
        cure = "sudo apt install nvidia-jetpack python3-libnvinfer" if jetson else _pip("tensorrt")
        return Finding("TensorRT", "not installed", cure if jetson else cure + "   (`convert` and `check` need none)")
    owner = bindings[-1].parents[1].name
    fact = "belongs to the system's {}, and this Python cannot see it".format(owner)
    cure = "run /usr/bin/{0}, or make the environment anew: /usr/bin/{0} -m venv --system-site-packages DIR"
    return Finding("TensorRT", fact, cure.format(owner))


def _cuda(report: Report, jetson: Optional[machine.Jetson]) -> Finding:
    if "error" not in report:
        fact = "{}, on {} (compute capability {}, {} MB)".format(
            dotted(report["version"]), report["name"], dotted(report["capability"]), report["total_bytes"] >> 20
        )
        return Finding("CUDA", fact)
    if jetson:
        cure = "in a container, start it with --runtime nvidia; else: sudo usermod -aG video $USER, and log in again"
    else:
        cure = "install NVIDIA's driver, or start the container with --gpus all; until then `run` uses ONNX Runtime"
    reason = "there is no driver" if "libcuda" in report["error"] else report["error"]
    return Finding("CUDA", "no GPU: " + reason, cure)


def _nvrtc(report: Report, jetson: Optional[machine.Jetson]) -> Finding:
    slower = ", so pictures are resized on the CPU, which is slower"
    if "missing" in report:
        cure = "sudo apt install nvidia-cuda" if jetson else "install the CUDA toolkit, or name its folder in CUDA_HOME"
        return Finding("NVRTC", "not found" + slower, cure)
    version = dotted(report["version"]) if "version" in report else "it"
    if "error" not in report:
        return Finding("NVRTC", version + (", not tried: " + report["untried"] if "untried" in report else ""))
    cure = "install a CUDA toolkit that supports this GPU and is no newer than the driver; name its folder in CUDA_HOME"
    if jetson:
        cure = "remove any NVRTC that pip installed, and reinstall JetPack's own cuda-nvrtc package"
    return Finding("NVRTC", "{} cannot compile for this GPU ({}){}".format(version, report["error"], slower), cure)


def _memory(jetson: Optional[machine.Jetson], root: Path) -> Iterator[Finding]:
    room = memory.Meter(root=root).tightest()
    if room is None:
        return
    cure = None
    if room.available < COMFORTABLE_MB:
        cure = "stop other programs before a large build, or raise the limit if there is one"
        if jetson and "cgroup" not in room.name:
            cure = "before a large build, stop the desktop (about 800 MB): sudo systemctl isolate multi-user.target"
    yield Finding("Memory", "{} MB free of {} MB ({})".format(room.available, room.total, room.name), cure)
    cached = machine.page_cache_mb(root)
    if jetson and cached >= machine.MUCH_CACHE_MB and room.available - cached < COMFORTABLE_MB:
        fact = "{} MB of the free memory. `build` frees it; if CUDA fails elsewhere: {}"
        yield Finding("Page cache", fact.format(cached, machine.DROP_CACHE))
    swap = memory.swap(root)
    fact = "{} MB on disk, {} MB of zram".format(swap.disk, swap.zram)
    if jetson and room.total < 9000 and swap.disk < 3900:
        zram = "; zram lives in the same memory, so also: sudo systemctl disable nvzramconfig" if swap.zram else ""
        yield Finding("Swap", fact + ": too little for a large build", SWAP_FILE + zram)
    else:
        yield Finding("Swap", fact)


def _power(mode: str) -> Finding:
    if "(" not in mode or "MAXN" in mode:
        return Finding("Power mode", mode)
    return Finding("Power mode", mode + "; `sudo nvpmodel -p --verbose` lists the others, and faster ones draw more")


def _target(library: Optional[Library], jetson: Optional[machine.Jetson]) -> Finding:
    names = own_target.target_for(library, jetson) if library else own_target.stock_target(jetson)
    if names is None:
        return Finding("Convert with", "the --target that `trtfit doctor` names on the machine with the GPU")
    return Finding("Convert with", "--target " + names[0] + (" --board " + names[1] if names[1] else ""))
