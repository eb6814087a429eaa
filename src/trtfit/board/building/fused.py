"""The second engine, which `run` prefers: it ends at the last convolutions, and leaves decoding to the runtime.

The first one stays, since programs read its boxes and scores. So nothing that goes wrong here fails a build.
"""

from typing import Optional

from ...core.errors import Refused
from ..runtime import GRAPH
from ..runtime.built_engine import BuiltEngine
from . import store
from .attempts import Attempts
from .choice import Choice
from .host import Host
from .records import find, proof_holds, record_of, slot_for
from .source import Source
from .supervisor import Supervisor


def stored(source: Source, choice: Choice, host: Host, first: BuiltEngine) -> BuiltEngine:
    """The first engine, with its fused one if that is there and proved."""
    own = _choice(source, choice, first)
    slot = own and slot_for(source, own, host)
    record = find(slot, host) if slot else None
    proved = record and proof_holds(record, source, host) and not record.get("unproved")
    return first._replace(fused=slot.engine) if slot and proved else first


def obtain(
    supervisor: Supervisor, source: Source, choice: Choice, host: Host, first: BuiltEngine, rebuild: bool
) -> BuiltEngine:
    """The same, but it is built or proved again where that is due."""
    own = _choice(source, choice, first)
    if own is None or not host.own_nms or record_of(first.path).get("unproved"):
        return first
    slot = slot_for(source, own, host)
    with store.locked(slot.engine, lambda: supervisor.progress.enter("waiting for another build of the same engine")):
        earlier = None if rebuild else find(slot, host)
        if proof_holds(earlier, source, host):
            return first._replace(fused=slot.engine)
        quick = host.library.rtx or host.library.line >= (8,)  # there is a timing cache, or nothing is timed
        if not (quick or choice.request.fuse or slot.engine.exists()):
            supervisor.tell("`build --fuse` adds a faster engine for `run`. On this TensorRT it takes as long again.")
            return first
        problem = None if rebuild or choice.request.fuse else slot.given_up()
        if problem is None:
            supervisor.tell(
                "{} the fused engine, which makes `run` faster.".format("Proving" if earlier else "Building")
            )
            try:
                problem = Attempts(supervisor, source, own, host, slot).keep(earlier).get("unproved")
            except Refused as error:
                problem = str(error).rstrip(".")
            except OSError as error:
                problem = "it cannot be stored: {}".format(error.strerror)
            if problem is None:
                supervisor.tell("The fused engine gives the original's answers too.")
                return first._replace(fused=slot.engine)
            slot.give_up(problem)
    supervisor.tell(
        "`run` uses the first engine, as there is no fused one: {}. `build --fuse` tries again.".format(problem)
    )
    return first


def _choice(source: Source, choice: Choice, first: BuiltEngine) -> Optional[Choice]:
    usable = first.variant.nms == "none" and not first.variant.consumer and first.runs_on == GRAPH
    if source.bundle.manifest.fusion is None or choice.request.fuse is False or not usable:
        return None
    return choice._replace(variants=(first.variant,), fused=True)
