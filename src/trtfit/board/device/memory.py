"""How much memory this process may still take, in MB: the least of what the system and its cgroups leave."""

import contextlib
import mmap
import re
from pathlib import Path
from typing import List, NamedTuple, Optional, Tuple

from ...core.files import MB
from .machine import MUCH_CACHE_MB, ROOT, cgroups, jetson, numbers, page_cache_mb, read

_STEP_MB = 64
_MAP_POPULATE = 0x8000  # Python names it only from 3.10
# What /proc/meminfo accounts for. On a Jetson, most of the rest is the GPU's.
_ACCOUNTED = ("MemFree", "Buffers", "Cached", "AnonPages", "Slab", "KernelStack", "PageTables")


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


def swap(root: Path = ROOT) -> Swap:
    sizes = [0, 0, 0, 0]
    for name, size, used in re.findall(r"(?m)^(\S+)\s+\S+\s+([0-9]+)\s+([0-9]+)", read(root / "proc/swaps")):
        kind = 1 if "zram" in name else 0
        sizes[kind] += int(size) >> 10
        sizes[kind + 2] += (int(size) - int(used)) >> 10
    return Swap(*sizes)


def pages_swapped(root: Path = ROOT) -> int:
    counters = numbers(root / "proc/vmstat")
    return counters.get("pswpin", 0) + counters.get("pswpout", 0)


def resident(pid: int) -> int:
    return numbers(Path("/proc/{}/status".format(pid))).get("VmRSS", 0) >> 10


class Meter:
    """Reads every bound anew on each call. `cap` is the user's own limit on the build's process."""

    def __init__(self, cap: Optional[int] = None, root: Path = ROOT) -> None:
        self._cap, self._root = cap, root
        self._cgroups = _limited_cgroups(root)
        self._jetson = jetson(root) is not None

    def shared_with_gpu(self) -> int:
        """What a Jetson's GPU holds for all programs, which no process's resident size includes. Elsewhere 0."""
        system = numbers(self._root / "proc/meminfo") if self._jetson else {}
        unaccounted = system.get("MemTotal", 0) - sum(system.get(name, 0) for name in _ACCOUNTED)
        return system.get("NvMapMemUsed", unaccounted) >> 10  # not every kernel has that line

    def evict_page_cache(self, wanted: int) -> int:
        """Makes up to `wanted` MB free on a Jetson, whose CUDA may fail rather than take them from the page cache.

        Only root can drop the cache, but anyone can push it out, by taking the memory for a moment. Returns the gain.
        """
        before = self._free()
        if not self._jetson or before >= wanted or page_cache_mb(self._root) < MUCH_CACHE_MB:
            return 0
        with contextlib.ExitStack() as held, contextlib.suppress(OSError):
            for _ in range(min(wanted, before + page_cache_mb(self._root)) // _STEP_MB):
                if any(room.spare < 2 * _STEP_MB for room in self.rooms()):
                    break
                held.enter_context(mmap.mmap(-1, _STEP_MB * MB, mmap.MAP_PRIVATE | _MAP_POPULATE))
        return max(self._free() - before, 0)

    def _free(self) -> int:
        return numbers(self._root / "proc/meminfo").get("MemFree", 0) >> 10

    def tightest(self, used: int = 0) -> Optional[Room]:
        """None on a system that tells nothing. `used` is what the build's process holds."""
        return min(self.rooms(used), key=lambda room: room.spare, default=None)

    def rooms(self, used: int = 0) -> List[Room]:
        rooms = [_cgroup_room(folder, limit) for folder, limit in self._cgroups]
        system = numbers(self._root / "proc/meminfo")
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
    stat = numbers(folder / "memory.stat")
    cache = sum(stat.get("total_" + name, stat.get(name, 0)) for name in ("active_file", "inactive_file"))
    used = max(0, int(usage or 0) - cache)
    return Room("the cgroup's memory limit", limit // MB, (limit - used) // MB)
