"""`deploy`: asks each board what it is, gets a bundle for each kind, and builds once for each set of twins."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ..board.building.request import Request
from ..core.console import note
from ..core.errors import BadInput, TrtfitError
from .display import Display
from .machine import Kind, Loan, Machine
from .parcel import Parcel
from .ssh import Route

MAX_BOARDS = 100  # each has a connection open throughout
_TURNS = 2  # after so many twins have failed, the rest do not wait for one another

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


def deploy(
    hosts: list[str], route: Route, parcel_for: Callable[[Kind], Parcel], folder: str, request: Request
) -> list[Machine]:
    """Each board's failure is told and kept with that board."""
    if len(hosts) > MAX_BOARDS:
        raise BadInput(f"one `deploy` takes up to {MAX_BOARDS} boards. Name them in several commands.")
    route.check(hosts)
    display = Display()
    boards = [Machine(host, route, display) for host in dict.fromkeys(hosts)]
    with contextlib.ExitStack() as closing:
        scratch = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="trtfit-")))
        connections = closing.enter_context(contextlib.ExitStack())
        closing.callback(display.close)
        for board in boards:  # one by one, since `ssh` may ask for a password
            with board.failing_alone():
                board.connect(connections)
        _on_each(boards, Machine.examine)
        for kind, alike in _grouped(boards, lambda board: board.kind).items():
            assert kind
            _supply(alike, kind, parcel_for)

        def serve(twins: list[Machine]) -> None:
            _on_each(twins, lambda board: board.stage(folder, request))
            _build_once(_well(twins), Path(tempfile.mkdtemp(dir=scratch)))

        try:
            _at_once(serve, _grouped(boards, lambda board: (board.kind, board.twins)).values())
        except KeyboardInterrupt:
            display.close()
            note("Builds that have started go on. Run `deploy` again to pick them up.")
            raise
    return boards


def _supply(boards: list[Machine], kind: Kind, parcel_for: Callable[[Kind], Parcel]) -> None:
    try:
        parcel = parcel_for(kind)
    except TrtfitError as error:
        note(f"error: {error}")
        for board in boards:
            board.failure = error
        return
    for board in boards:
        board.parcel = parcel


def _build_once(twins: list[Machine], scratch: Path) -> None:
    waiting, loan = sorted(twins, key=lambda board: not board.ahead), None
    for _ in range(_TURNS):
        if loan or all(board.ahead for board in waiting) or len(waiting) == 1:
            break
        builder = waiting.pop(0)
        with builder.failing_alone():
            builder.build(None)
            loan = builder.lend(scratch)
            builder.install()
    _on_each(waiting, lambda board: _finish(board, None if board.ahead else loan))


def _finish(board: Machine, loan: Loan | None) -> None:
    board.build(loan)
    board.install()


def _on_each(boards: list[Machine], step: Callable[[Machine], None]) -> None:
    def take(board: Machine) -> None:
        with board.failing_alone():
            step(board)

    _at_once(take, _well(boards))


def _at_once(work: Callable[[_Item], None], items: Iterable[_Item]) -> None:
    pool = ThreadPoolExecutor(MAX_BOARDS)
    try:
        list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False)  # after Ctrl-C, the threads end as their connections are closed


def _well(boards: list[Machine]) -> list[Machine]:
    return [board for board in boards if not board.failure]


def _grouped(boards: list[Machine], key: Callable[[Machine], _Key]) -> dict[_Key, list[Machine]]:
    groups = defaultdict(list)
    for board in _well(boards):
        groups[key(board)].append(board)
    return groups
