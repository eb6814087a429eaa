"""Which TensorRT each JetPack ships, and what each Jetson can do."""

from typing import NamedTuple, Optional, Tuple

Version = Tuple[int, ...]


class JetPack(NamedTuple):
    version: Version
    l4t: Version  # the first Linux for Tegra release that belongs to it
    tensorrt: Version
    python: str
    patches: int = 0  # further releases x.y.1 and so on that ship the same TensorRT

    @property
    def target(self) -> str:
        return "jetpack-" + dotted(self.version)


class Board(NamedTuple):
    name: str
    title: str
    soc: str
    capability: Version
    memory_gb: Tuple[int, ...]  # the sizes it is sold with
    int8: bool
    dla_cores: int
    first_jetpack: Version
    last_jetpack: Version = (99,)


JETPACKS = (
    JetPack((4, 4), (32, 4, 3), (7, 1), "3.6", 1),
    JetPack((4, 5), (32, 5, 0), (7, 1), "3.6", 1),
    JetPack((4, 6), (32, 6, 1), (8, 0), "3.6"),
    JetPack((4, 6, 1), (32, 7, 1), (8, 2), "3.6", 5),
    JetPack((5, 0), (34, 1, 0), (8, 4), "3.8", 2),
    JetPack((5, 1), (35, 2, 1), (8, 5), "3.8", 6),
    JetPack((6, 0), (36, 2, 0), (8, 6), "3.10"),
    JetPack((6, 1), (36, 4, 0), (10, 3), "3.10"),
    JetPack((6, 2), (36, 4, 3), (10, 3), "3.10", 3),
    JetPack((7, 0), (38, 2, 0), (10, 13), "3.12"),
    JetPack((7, 1), (38, 4, 0), (10, 13), "3.12"),
    JetPack((7, 2), (39, 2, 0), (10, 16), "3.12", 1),
)

BOARDS = (
    Board("nano", "Jetson Nano", "tegra210", (5, 3), (4,), False, 0, (4, 4), (4, 6, 6)),
    Board("nano-2gb", "Jetson Nano 2GB", "tegra210", (5, 3), (2,), False, 0, (4, 4), (4, 6, 6)),
    Board("tx2", "Jetson TX2", "tegra186", (6, 2), (4, 8), False, 0, (4, 4), (4, 6, 6)),
    Board("xavier-nx", "Jetson Xavier NX", "tegra194", (7, 2), (8, 16), True, 2, (4, 4), (5, 1, 6)),
    Board("agx-xavier", "Jetson AGX Xavier", "tegra194", (7, 2), (8, 16, 32, 64), True, 2, (4, 4), (5, 1, 6)),
    Board("orin-nano", "Jetson Orin Nano", "tegra234", (8, 7), (4, 8), True, 0, (5, 1)),
    Board("orin-nx", "Jetson Orin NX", "tegra234", (8, 7), (8, 16), True, 1, (5, 1)),
    Board("agx-orin", "Jetson AGX Orin", "tegra234", (8, 7), (32, 64), True, 2, (5, 0)),
    Board("agx-thor", "Jetson AGX Thor", "tegra264", (11, 0), (128,), True, 0, (7, 0)),
)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def oldest_jetpack(tensorrt: Version) -> Optional[str]:
    """The first with that TensorRT or a later one."""
    return next((dotted(jetpack.version) for jetpack in JETPACKS if jetpack.tensorrt >= tensorrt), None)


def where_to_get(tensorrt: Version) -> str:
    jetpack = oldest_jetpack(tensorrt)
    return "TensorRT " + dotted(tensorrt) + (" (JetPack {})".format(jetpack) if jetpack else "")
