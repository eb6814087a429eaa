"""From a request to an engine on disk: the cached one if it is current, else a new one."""

import contextlib
from pathlib import Path
from typing import Any, Dict, Iterator, Optional, Tuple

from ...core.bundle import ENGINE, Bundle, PathLike
from ...core.errors import BadInput, Refused
from ...core.facts.jetson import dotted
from .. import runtime
from ..device import machine
from ..device.gauges import open_gauge
from ..device.memory import Meter
from ..runtime.built_engine import BuiltEngine
from . import child, delivery, fused, payoff, published, store
from . import host as hosts
from .attempts import Attempts
from .choice import Choice, choose, other_target
from .host import Host
from .progress import Progress
from .records import engine_in, find, proof_holds, record_of, slot_for
from .request import Request
from .source import Source, open_source
from .supervisor import Supervisor

LAST_BUILD = "last-build.json"


def build(
    bundle_or_onnx: PathLike,
    *,
    precision: Optional[str] = None,
    nms: Optional[str] = None,
    batch: Optional[int] = None,
    size: Optional[Tuple[int, int]] = None,
    dla: bool = False,
    memory_mb: Optional[int] = None,
    rebuild: bool = False,
    fuse: Optional[bool] = None,
) -> Path:
    """Builds and proves a TensorRT engine for this machine, unless it is there already, and returns its path.

    `precision`, `nms` and `batch` (the largest) default to the bundle's. `size` is the width and height for an ONNX
    file that leaves them open. `memory_mb` limits the builder's process. Progress goes to standard error.

    With `fuse`, a second engine is built for `load`, which leaves decoding to a faster kernel. That is the default
    from TensorRT 8 on, where the first engine's timings make it quick.
    """
    return build_engine(bundle_or_onnx, Request(precision, nms, batch, size, dla, fuse), memory_mb, rebuild)[0]


def build_engine(
    bundle_or_onnx: PathLike, request: Request, memory_mb: Optional[int] = None, rebuild: bool = False
) -> Tuple[Path, BuiltEngine]:
    """Where the engine's user looks for it, and the engine as it is stored."""
    request.validate()
    if memory_mb is not None and memory_mb < 1:
        raise BadInput("the memory limit must be a positive number of MB, not {}.".format(memory_mb))
    with _supervising(memory_mb) as supervisor:
        supervisor.progress.enter("reading the model")
        source = open_source(bundle_or_onnx, request.size)
        host = _survey(supervisor)
        consumer = _consumer(source)
        choice = choose(source, request, host, consumer)
        engine = _obtain(supervisor, source, choice, host, rebuild)
        remark = None if source.bare else published.publish(source.bundle, engine, record_of(engine.path), host)
        if remark:
            supervisor.tell(remark)
        if consumer:
            place = delivery.place_for(source.bundle, engine.variant, host.library.version)
            for line in delivery.deliver(source.bundle, engine.variant, engine.path, place):
                supervisor.tell(line)
            return place, engine
        if not source.bare:
            with store.locked(engine.path.with_name(LAST_BUILD)):
                last = {"for": _owner(source, host), "request": request._asdict()}
                store.write_json(engine.path.with_name(LAST_BUILD), last)
        engine = fused.obtain(supervisor, source, choice, host, engine, rebuild)
        remark = payoff.of_int8(source, choice, host)
        if remark:
            supervisor.tell(remark)
    return engine.path, engine


def has_engine(source: Source, request: Request, host: Host) -> bool:
    """Whether a build would at most have to prove one."""
    return find(slot_for(source, choose(source, request, host, _consumer(source)), host), host) is not None


def survey() -> Host:
    """Refuses a machine that cannot build."""
    with _supervising(None) as supervisor:
        return _survey(supervisor)


def ensure_engine(bundle: Bundle, precision: Optional[str] = None, nms: Optional[str] = None) -> BuiltEngine:
    """The engine to run, built now if it is missing or stale. It has the options of the last `build`, if any."""
    source, host = Source(bundle), hosts.identify()
    request = _last_request(source, host)
    if precision not in (None, request.precision or bundle.manifest.precision):
        request = Request(precision, batch=request.batch, fuse=request.fuse)
    request = request._replace(nms=nms or request.nms)
    request.validate()
    choice = choose(source, request, host)
    slot = slot_for(source, choice, host)
    record = find(slot, host)
    engine = engine_in(slot, record, choice)
    if engine is not None and proof_holds(record, source, host):
        source.graph(engine.variant.file)
        return fused.stored(source, choice, host, engine)
    with _supervising(None) as supervisor:
        if engine is None:
            supervisor.tell("This bundle has no current {} engine for this machine.".format(choice.precision.upper()))
        host = _survey(supervisor)
        engine = _obtain(supervisor, source, choice, host, rebuild=False)
        return fused.obtain(supervisor, source, choice, host, engine, rebuild=False)


@contextlib.contextmanager
def _supervising(memory_mb: Optional[int]) -> Iterator[Supervisor]:
    with Progress() as progress, contextlib.closing(open_gauge()) as gauge:
        yield Supervisor(progress, Meter(memory_mb), gauge)


def _survey(supervisor: Supervisor) -> Host:
    """Asks a child, so that this process never holds TensorRT's libraries or a CUDA context."""
    supervisor.progress.enter("examining this machine")
    result, failure, _ = supervisor.run(child.Survey())
    if failure is not None and failure.kind == "memory":
        problem = "there is not even the memory to load TensorRT: {}.".format(failure.reason)
        raise Refused("{} {}".format(problem, machine.page_cache_advice() or "Free some first."))
    if failure is not None and failure.kind == "refused":
        raise Refused(failure.reason)
    if failure is not None:
        raise Refused("TensorRT does not start: {}. Run `trtfit doctor`.".format(failure.reason))
    host = hosts.from_report(result)
    if host.gpu is None and not host.library.rtx:
        raise Refused(
            "{} needs a GPU to build, and CUDA finds none. Build on the machine that is to run the engine; "
            "if this is it, run `trtfit doctor`.".format(host.library.title)
        )
    found = machine.jetson()
    parts = [host.library.title, found.board.title if found and found.board else host.gpu or "no GPU"]
    supervisor.tell(", ".join(parts + (["L4T " + dotted(found.l4t)] if found and found.l4t else [])) + ".")
    return host


def _obtain(supervisor: Supervisor, source: Source, choice: Choice, host: Host, rebuild: bool) -> BuiltEngine:
    progress, slot = supervisor.progress, slot_for(source, choice, host)
    progress.enter("checking the files")
    choice.recipe(source, choice.variants[0])
    mismatch = other_target(source, host, choice.request)
    if mismatch:
        supervisor.tell(mismatch)
    with store.locked(slot.engine, lambda: progress.enter("waiting for another build of the same engine")):
        record = None if rebuild else find(slot, host)
        earlier = record if engine_in(slot, record, choice) else None
        if proof_holds(earlier, source, host):
            verdict = "The engine is up to date"
        else:
            if earlier:
                supervisor.tell("The engine is here, but its proof is not current. Proving it again.")
            try:
                record = Attempts(supervisor, source, choice, host, slot).keep(earlier)
            finally:
                if earlier and not source.bare:
                    _withdraw_if_disproved(supervisor, source, slot, earlier)
            done = "Done" if earlier else "Built"
            verdict = "{} in {}, with a peak of {} MB".format(done, progress.elapsed, record["peak_mb"])
    engine = engine_in(slot, record, choice)
    assert record is not None and engine is not None
    proof = "It is NOT PROVED: {}.".format(record.get("unproved"))
    supervisor.tell("{}. {}".format(verdict, proof if record.get("unproved") else "It gives the original's answers."))
    if engine.slower:
        how = "runs resizing and NMS on the CPU" if engine.runs_on == runtime.CPU else "uses no CUDA graph"
        supervisor.tell("`run` {} here, which is slower: {}.".format(how, engine.slower.rstrip(".")))
    if record.get("fell_back"):
        supervisor.tell(
            "It has the `{}` NMS form, since `{}` does not work here.".format(
                engine.variant.nms, choice.variants[0].nms
            )
        )
    return engine


def _withdraw_if_disproved(supervisor: Supervisor, source: Source, slot: store.Slot, earlier: Dict[str, Any]) -> None:
    """Other programs must not go on loading an engine that has failed a newer proof."""
    now, folder = slot.find() or {}, source.bundle.folder
    if published.checksum(folder) == earlier["sha256"] and (
        now.get("sha256") != earlier["sha256"] or now.get("unproved")
    ):
        supervisor.tell(published.withdraw(folder) or "Do not use {} any more.".format(folder / ENGINE))


def _consumer(source: Source) -> Optional[str]:
    first = source.bundle.manifest.variants[0]
    return first.consumer if first.engine else None  # some consumers take no engine


def _owner(source: Source, host: Host) -> str:
    return source.content + " " + host.model


def _last_request(source: Source, host: Host) -> Request:
    last = store.read_json(store.engine_folder(source.bundle.folder) / LAST_BUILD)
    try:
        request = Request(**{name: last["request"][name] for name in ("precision", "nms", "batch", "dla")})
        request = request._replace(fuse=last["request"].get("fuse"))
        request.validate()
    except (KeyError, TypeError, BadInput):
        return Request()
    return request if last.get("for") == _owner(source, host) else Request()
