"""Answers the PC's requests, one at a time, until the connection ends."""

import contextlib
import os
import sys
from typing import Any, Dict, Tuple

from ...core.errors import Refused
from ..building.host import Host
from ..building.pipeline import survey
from ..device import machine, own_target
from . import wire
from .staging import Staging


class Agent:
    _host: Host
    _staging: Staging

    def answer(self, do: str, arguments: Dict[str, Any], data: bytes) -> Tuple[Dict[str, Any], bytes]:
        if do == "examine":
            return self._examine(), b""
        if do == "open":
            self._staging = Staging(self._host, **arguments)
            return {"folder": str(self._staging.folder)}, b""
        with self._staging.turn():
            reply = getattr(self._staging, do)(*[data] if do == "put" else [], **arguments)
        return ({}, reply) if isinstance(reply, bytes) else (reply or {}, b"")

    def _examine(self) -> Dict[str, Any]:
        try:
            host = self._host = survey()
        except Refused as error:
            raise Refused(_with_cures(error)) from None
        found = machine.jetson()
        target, board = own_target.target_for(host.library, found)
        title = "{}, {}".format(
            host.library.title, found.board.title if found and found.board else host.gpu or "no GPU"
        )
        twins = [host.identity, host.multiprocessors, host.own_nms, found and found.l4t]
        return {"target": target, "board": board, "title": title, "twins": repr(twins)}


def _with_cures(error: Refused) -> str:
    """The board has no `doctor` yet that its user could run."""
    from ..doctor import examine

    lines = ["  {0.topic}: {0.fact}\n    cure: {0.cure}".format(finding) for finding in examine() if finding.cure]
    advice = "If another Python than {} has TensorRT, name it with --python.".format(sys.executable)
    return "\n".join([str(error).replace("`trtfit doctor`", "`doctor` (below)"), *lines, advice])


def serve() -> None:
    requests, replies, agent = sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), Agent()
    for descriptor in (1, 2):  # all that the user should see travels in replies
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    with contextlib.suppress(EOFError, BrokenPipeError):
        wire.send(replies, {})
        while True:
            message, data = wire.receive(requests)
            try:
                reply = agent.answer(message.pop("do"), message, data)
            except Exception as error:
                reply = wire.as_failure(error), b""
            wire.send(replies, *reply)
