"""Estimates what a build needs, chooses what it may use, and knows what to give up after each failure.

The estimates are rough. So only the least that any build could need refuses one; the usual need only warns.
"""

import functools
import operator
from typing import Iterable, NamedTuple, Optional, Tuple

from ...core.bundle.manifest import Manifest, Shortlist, Variant
from ...core.errors import Refused
from ...core.facts import jetson
from ...core.files import MB
from ..device.adapter.compiling import Resources
from ..device.memory import Room
from .host import Host

MIN_WORKSPACE_MB = 16
MIN_POOL_MB = 2048  # the pool counts the builder itself, whose kernels alone take about half of this
DEFAULT_POOL_SHARE = 0.75  # of a Jetson's memory, whatever others have taken
BOARD_SHARE = 0.8  # of a board's nominal memory, what is left with the desktop stopped

MORE_MEMORY = "Stop other programs, or raise the limit if there is one."
MORE_ON_A_JETSON = (
    "Stop the desktop (sudo systemctl isolate multi-user.target) and other programs, and add a swap file: "
    "`trtfit doctor` has the commands."
)


class Load(NamedTuple):
    """The sizes that decide a build's memory, in MB."""

    weights: float
    picture: float  # the inputs of one picture
    batch: int
    working: float = 0.0  # the tensors that an R-CNN holds at once, which grow with its proposals and not its picture
    proposals: int = 0


class Need(NamedTuple):
    """MB for the builder itself, and multiples of the weights, of a batch's inputs and of the working tensors."""

    base: int
    weights: float
    inputs: float
    working: float = 0.0

    def mb(self, load: Load) -> int:
        tensors = max(self.inputs * load.picture * load.batch, self.working * load.working)
        return int(self.base + self.weights * load.weights + tensors)


# The usual need on a Jetson is fitted to users' reports: about 3.2 GB for YOLOv4, with its 250 MB of weights.
# Working tensors take half as much in FP16; and while layers are timed, each is held in several forms.
_SHARED = (Need(300, 2, 4, 0.5), Need(1000, 8, 40, 3))  # the least, and the usual
_HOST = (Need(200, 1, 0), Need(2200, 5, 0))  # mostly the builder's kernels, for every GPU
_HOST_RTX = (Need(80, 1, 0), Need(180, 3.5, 0))
_DEVICE = (Need(50, 0.25, 2, 0.5), Need(500, 2, 40, 3))


def load_of(
    weight_bytes: int, shapes: Iterable[Tuple[int, ...]], batch: int, shortlist: Optional[Shortlist] = None
) -> Load:
    values = sum(abs(functools.reduce(operator.mul, shape[1:], 1)) for shape in shapes)
    proposals, working = (shortlist or Shortlist())[:2]
    return Load(weight_bytes / MB, 4 * values / MB, batch, working, proposals)


def warn_for_board(manifest: Manifest, model_bytes: int, board: jetson.Board) -> Optional[str]:
    """The warning that `build` would give on the smallest version of that board."""
    variant: Variant = manifest.variants[0]
    load = load_of(model_bytes, [tensor.shape for tensor in variant.inputs], variant.batch.max, manifest.shortlist)
    total = board.memory_gb[0] * 1024
    room = Room("a {} with {} GB".format(board.title, board.memory_gb[0]), total, int(total * BOARD_SHARE))
    usual = _SHARED[1]
    if usual.mb(load) <= room.available:
        return None
    return "The build will need about {} MB, and {} has about {} MB to give. {}".format(
        usual.mb(load), room.name, room.available, _way_out(usual, load, room.available, MORE_ON_A_JETSON)
    )


def check(host: Host, load: Load, room: Optional[Room]) -> Optional[str]:
    """Refuses a build that cannot fit, and returns a warning for one that probably will not."""
    bounds = [(room, _SHARED if host.integrated else _HOST_RTX if host.library.rtx else _HOST)] if room else []
    if host.gpu and not host.integrated:
        bounds.append((Room("the GPU's memory", host.gpu_free_mb, host.gpu_free_mb), _DEVICE))
    warning = None
    for bound, (least, usual) in bounds:
        advice = _way_out(usual, load, bound.available, advice_for(host))
        has = "only {} MB are free within {}".format(bound.available, bound.name)
        if least.mb(load) > bound.available + bound.swap:
            raise Refused(
                "this build cannot fit: it needs at least {} MB, more likely {} MB, and {}. {}".format(
                    least.mb(load), usual.mb(load), has, advice
                )
            )
        if usual.mb(load) > bound.available:
            warning = "This build may not fit: it will need about {} MB, and {}. {}".format(usual.mb(load), has, advice)
    return warning


def advice_for(host: Host) -> str:
    return MORE_ON_A_JETSON if host.integrated else MORE_MEMORY


def _way_out(need: Need, load: Load, available: int, otherwise: str) -> str:
    fitting = [count for count in range(1, load.batch) if need.mb(load._replace(batch=count)) <= available]
    if fitting:
        return "`build --batch {}` should fit, and `run` splits larger batches.".format(fitting[-1])
    smaller = "`build --batch 1` needs less. " if load.batch > 1 and need.inputs else ""
    if load.proposals > 1 and need.mb(load._replace(working=0)) < need.mb(load):
        smaller = "Converting with --proposals {} needs less. ".format(load.proposals // 3 or 1)
    return smaller + otherwise


class Ladder:
    """The resources of the present attempt, and the steps from there. No step changes what the engine computes."""

    def __init__(self, host: Host, load: Load, room: Optional[Room]) -> None:
        self._host, self._load = host, load
        self._least_pool = max(MIN_POOL_MB, 2 * _power_of_two(_SHARED[1].mb(load)))
        self._rung = 0
        self._widened = False
        self._too_small = 0  # the largest workspace in which TensorRT found no kernel
        if host.integrated and room is not None:
            self._most = room.available // 2
            workspace = (room.available - _SHARED[1].mb(load)) // 2
            self.resources = Resources(_power_of_two(min(max(workspace, 128), 1024)), self._pool(room))
        else:
            self._most = host.gpu_free_mb if host.gpu else 1 << 16
            self.resources = Resources(_power_of_two(min(max(self._most // 4, 128), 4096)))

    @property
    def shared_mb(self) -> int:
        """What the present attempt is likely to take of a Jetson's memory."""
        return _SHARED[1].mb(self._load) + self.resources.workspace_mb

    def describe(self) -> str:
        resources = self.resources
        parts = ["a {} MB workspace".format(resources.workspace_mb)]
        if self._host.library_tactics:
            parts.append("cuDNN and cuBLAS " + ("on" if resources.libraries else "off"))
        parts += ["a {} MB limit on the builder".format(resources.tactic_pool_mb)] if resources.tactic_pool_mb else []
        parts += ["one thread and fewer tactics"] if resources.frugal else []
        parts += ["the shortest search"] if resources.optimization_level == 0 else []
        return ", ".join(parts)

    def step(self, failure: str, skipped: bool = False) -> bool:
        """Moves to what may cure a failure of that kind. False if nothing is left.

        With `skipped`, TensorRT turned a layer's tactics down by itself, for which the pool may be to blame.
        """
        if self.resources.tactic_pool_mb and (failure == "tactic" or (failure == "memory" and skipped)):
            self.resources = self.resources._replace(tactic_pool_mb=None)
            if failure == "tactic":
                self._widen()
            return True
        return self._down() if failure == "memory" else self._widen() if failure == "tactic" else False

    def forget_tactics(self) -> None:
        """Another graph is next, which may well do without cuDNN and cuBLAS."""
        self.resources = self.resources._replace(libraries=False)

    def _pool(self, room: Room) -> Optional[int]:
        """None where TensorRT's default is as tight as a limit can be that leaves the tactics any room."""
        default = int(DEFAULT_POOL_SHARE * self._host.gpu_total_mb)
        if not self._host.tactic_pool or self._least_pool > default:
            return None
        return _power_of_two(max(min(room.spare, default), self._least_pool))

    def _down(self) -> bool:
        if self._rung >= 2:
            return False
        self._rung += 1
        now = self.resources
        workspace = max(now.workspace_mb // 4, MIN_WORKSPACE_MB, min(2 * self._too_small, now.workspace_mb))
        self.resources = now._replace(
            workspace_mb=workspace,
            tactic_pool_mb=now.tactic_pool_mb and max(now.tactic_pool_mb // 2, self._least_pool),
            frugal=True,
            optimization_level=0 if self._rung == 2 else None,
        )
        return True

    def _widen(self) -> bool:
        now = self.resources
        self._too_small = now.workspace_mb
        wider = min(4 * now.workspace_mb, _power_of_two(max(self._most, 1)))
        if not self._widened and wider > now.workspace_mb:
            self._widened = True
            self.resources = now._replace(workspace_mb=wider)
            return True
        if self._host.library_tactics and not now.libraries:  # up to 8.x, a few layers have no other kernel
            self.resources = now._replace(libraries=True)
            return True
        return False


def _power_of_two(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)
