"""Which Jetson, if any, this machine is, and what its system files say of cores, memory and power."""

import os
import re
import subprocess
from pathlib import Path, PurePosixPath
from typing import Dict, Iterator, NamedTuple, Optional

from ...core.facts.jetson import BOARDS, JETPACKS, Board, JetPack, Version

ROOT = Path("/")
MUCH_CACHE_MB = 256
DROP_CACHE = "sync && echo 3 | sudo tee /proc/sys/vm/drop_caches"

# Boards that share a SoC differ in their module's part number, or failing that in their model's name.
_MARKS = (
    ("nano-2gb", r"p3448-0003|nano 2gb"),
    ("xavier-nx", r"p3668|xavier nx"),
    ("agx-xavier", r"p2888|agx.xavier|jetson-agx"),
    ("orin-nano", r"p3767-000[345]"),
    ("orin-nx", r"p3767-000[012]"),
    ("orin-nano", r"orin nano"),  # after the part numbers: an Orin NX on the Nano's carrier has this name too
    ("orin-nx", r"orin nx"),
    ("agx-orin", r"p3701|agx orin"),
)


class Jetson(NamedTuple):
    model: str  # empty where a container hides the device tree
    board: Optional[Board]
    l4t: Optional[Version]

    @property
    def jetpack(self) -> Optional[JetPack]:
        """A revision that came out after this trtfit counts as the last one known of its major release."""
        l4t = self.l4t or (0,)
        older = [pack for pack in JETPACKS if pack.l4t <= l4t and l4t[0] - pack.l4t[0] <= 1]
        return older[-1] if older else None


def read(path: Path) -> str:
    """The text of a system file; empty where this machine lacks or hides it."""
    try:
        return path.read_bytes().decode("utf-8", "replace")
    except OSError:
        return ""


def numbers(path: Path) -> Dict[str, int]:
    """Those of a file such as /proc/meminfo, by name."""
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):?\s+([0-9]+)", read(path))}


def page_cache_mb(root: Path = ROOT) -> int:
    """What counts as available without being free. CUDA on a Jetson may fail rather than take it."""
    system = numbers(root / "proc/meminfo")
    return max(system.get("MemAvailable", 0) - system.get("MemFree", 0), 0) >> 10


def page_cache_advice(root: Path = ROOT) -> Optional[str]:
    """For a Jetson on which an allocation has failed."""
    cached = page_cache_mb(root)
    if cached < MUCH_CACHE_MB or jetson(root) is None:
        return None
    return "The page cache holds {} MB, which CUDA may not get. To empty it: {}".format(cached, DROP_CACHE)


def cgroups(controller: str, root: Path = ROOT) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it. A container sees its own at the top."""
    for controllers, path in re.findall(r"(?m)^[0-9]+:([^:]*):/(.*)$", read(root / "proc/self/cgroup")):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / level for level in (PurePosixPath(path), *PurePosixPath(path).parents))


def cores(root: Path = ROOT) -> int:
    """How many this process may keep busy. A container's quota can be far less than the cores that it sees."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1]
    for folder in cgroups("cpu", root):
        words = " ".join(read(folder / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
        if len(words) == 2 and all(word.isdigit() for word in words):
            counts.append(max(int(words[0]) // int(words[1]), 1))
    return min(counts)


def jetson(root: Path = ROOT) -> Optional[Jetson]:
    model, compatible = (_device_tree(root, name) for name in ("model", "compatible"))
    tegra = "nvidia,tegra" in compatible
    l4t = _release(root) or (_packaged_release() if tegra else None)
    if not tegra and l4t is None:
        return None
    return Jetson(model, _board(" ".join([model, compatible, _device_tree(root, "nvidia,dtsfilename")]).lower()), l4t)


def power_mode(root: Path = ROOT) -> Optional[str]:
    """The nvpmodel mode, such as "0 (MAXN)"."""
    status = re.search(r"pmode:([0-9]+)", read(root / "var/lib/nvpmodel/status"))
    if status is None:
        return None
    number = int(status.group(1))
    name = re.search(r"(?m)^\s*<\s*POWER_MODEL ID={} NAME=([^\s>]+)".format(number), read(root / "etc/nvpmodel.conf"))
    return "{} ({})".format(number, name.group(1)) if name else str(number)


def _device_tree(root: Path, name: str) -> str:
    text = read(root / "proc/device-tree" / name) or read(root / "sys/firmware/devicetree/base" / name)
    return text.replace("\0", " ").strip()


def _release(root: Path) -> Optional[Version]:
    match = re.search(r"R([0-9]+) \(release\), REVISION: ([0-9]+)\.([0-9]+)", read(root / "etc/nv_tegra_release"))
    return tuple(map(int, match.groups())) if match else None


def _packaged_release() -> Optional[Version]:
    command = ["dpkg-query", "--show", "--showformat=${Version}", "nvidia-l4t-core"]
    try:
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=4)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.match(rb"([0-9]+)\.([0-9]+)\.([0-9]+)", output)
    return tuple(map(int, match.groups())) if match else None


def _board(description: str) -> Optional[Board]:
    same_soc = {board.name: board for board in BOARDS if board.soc in description}
    marked = [name for name, mark in _MARKS if name in same_soc and re.search(mark, description)]
    if marked:
        return same_soc[marked[0]]
    return next((board for board in BOARDS if board.name in same_soc), None)  # the SoC's least capable
