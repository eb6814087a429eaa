"""How much memory this process may still take, in MB: the least of what the system and its cgroups leave."""

import re
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..files import MB
from ..machine import ROOT, cgroups, read


class Room(NamedTuple):
    """One bound on memory."""

    name: str
    total: int
    available: int  # counts the page cache, which the kernel gives up
    swap: int = 0  # the further room that swapping can make
    swappable: int = 0  # as much of that as there is memory to move out now: the GPU's cannot be

    @property
    def reserve(self) -> int:
        """What a build must leave, so that the kernel kills nothing and the board keeps answering."""
        return max(16, min(256, self.total // 32))

    @property
    def spare(self) -> int:
        return self.available - self.reserve


class Swap(NamedTuple):
    disk: int
    zram: int  # compressed, in the very memory that it is meant to relieve
    disk_free: int
    zram_free: int


def _numbers(text: str) -> Dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):?\s+([0-9]+)", text)}


def swap(root: Path = ROOT) -> Swap:
    sizes = [0, 0, 0, 0]
    for name, size, used in re.findall(r"(?m)^(\S+)\s+\S+\s+([0-9]+)\s+([0-9]+)", read(root / "proc/swaps")):
        kind = 1 if "zram" in name else 0
        sizes[kind] += int(size) >> 10
        sizes[kind + 2] += (int(size) - int(used)) >> 10
    return Swap(*sizes)


def pages_swapped(root: Path = ROOT) -> int:
    counters = _numbers(read(root / "proc/vmstat"))
    return counters.get("pswpin", 0) + counters.get("pswpout", 0)


def resident(pid: int) -> int:
    return _numbers(read(Path("/proc/{}/status".format(pid)))).get("VmRSS", 0) >> 10


class Meter:
    """Reads every bound anew on each call. `cap` is the user's own limit on the build's process."""

    def __init__(self, cap: Optional[int] = None, root: Path = ROOT) -> None:
        self._cap, self._root = cap, root
        self._cgroups = _limited_cgroups(root)

    def tightest(self, used: int = 0) -> Optional[Room]:
        """None on a system that tells nothing. `used` is what the build's process holds."""
        return min(self.rooms(used), key=lambda room: room.spare, default=None)

    def rooms(self, used: int = 0) -> List[Room]:
        rooms = [_cgroup_room(folder, limit) for folder, limit in self._cgroups]
        system = _numbers(read(self._root / "proc/meminfo"))
        if "MemAvailable" in system:
            spaces = swap(self._root)
            total, available, movable = (
                system.get(name, 0) >> 10 for name in ("MemTotal", "MemAvailable", "AnonPages")
            )
            to_disk = min(spaces.disk_free, movable)
            swappable = to_disk + min(spaces.zram_free, movable - to_disk) // 2
            relief = spaces.disk_free + spaces.zram_free // 2
            rooms.append(Room("this machine's memory", total, available, relief, swappable))
        if self._cap is not None:
            rooms.append(Room("the --memory limit", self._cap, self._cap - used))
        return rooms


def _limited_cgroups(root: Path) -> List[Tuple[Path, int]]:
    found = []
    for folder in cgroups("memory", root):
        texts = [read(folder / name).strip() for name in ("memory.limit_in_bytes", "memory.max", "memory.high")]
        limits = [int(text) for text in texts if text.isdigit() and int(text) < 1 << 60]
        if limits:
            found.append((folder, min(limits)))
    return found


def _cgroup_room(folder: Path, limit: int) -> Room:
    usage = (read(folder / "memory.current") or read(folder / "memory.usage_in_bytes")).strip()
    stat = _numbers(read(folder / "memory.stat"))
    cache = sum(stat.get("total_" + name, stat.get(name, 0)) for name in ("active_file", "inactive_file"))
    used = max(0, int(usage or 0) - cache)
    return Room("the cgroup's memory limit", limit // MB, (limit - used) // MB)
