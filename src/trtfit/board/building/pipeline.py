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
from . import child, delivery, published, store
from . import host as hosts
from .attempts import Attempts
from .buildlog import LogFile
from .choice import Choice, choose, other_target
from .host import Host
from .progress import Progress
from .request import Request
from .source import Source, open_source
from .supervisor import Supervisor

LAST_BUILD = "last-build.json"
REVISION = 1  # raise it when engines built by an earlier trtfit must no longer be used
PROOF_REVISION = 2  # raise it when they must only be proved again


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
) -> Path:
    """Builds and proves a TensorRT engine for this machine, unless it is there already, and returns its path.

    `precision`, `nms` and `batch` (the largest) default to the bundle's. `size` is the width and height for an ONNX
    file that leaves them open. `memory_mb` limits the builder's process. Progress goes to standard error.
    """
    return build_engine(bundle_or_onnx, Request(precision, nms, batch, size, dla), memory_mb, rebuild)[0]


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
        engine = _obtain(supervisor, source, choose(source, request, host, consumer), host, rebuild)
        remark = None if source.bare else published.publish(source.bundle, engine, record_of(engine), host)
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
    return engine.path, engine


def has_engine(source: Source, request: Request, host: Host) -> bool:
    """Whether a build would at most have to prove one."""
    return _find(_slot(source, choose(source, request, host, _consumer(source)), host), host) is not None


def record_of(engine: BuiltEngine) -> Dict[str, Any]:
    return store.read_json(engine.path.with_suffix(".json"))


def survey() -> Host:
    """Refuses a machine that cannot build."""
    with _supervising(None) as supervisor:
        return _survey(supervisor)


def ensure_engine(bundle: Bundle, precision: Optional[str] = None, nms: Optional[str] = None) -> BuiltEngine:
    """The engine to run, built now if it is missing or stale. It has the options of the last `build`, if any."""
    source, host = Source(bundle), hosts.identify()
    request = _last_request(source, host)
    if precision not in (None, request.precision or bundle.manifest.precision):
        request = Request(precision, batch=request.batch)
    request = request._replace(nms=nms or request.nms)
    request.validate()
    choice = choose(source, request, host)
    slot = _slot(source, choice, host)
    record = _find(slot, host)
    engine = _engine(slot, record, choice)
    if engine is not None and _proof_holds(record, host):
        source.graph(engine.variant.file)
        return engine
    with _supervising(None) as supervisor:
        if engine is None:
            supervisor.tell("This bundle has no current {} engine for this machine.".format(choice.precision.upper()))
        return _obtain(supervisor, source, choice, _survey(supervisor), rebuild=False)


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
    progress, slot = supervisor.progress, _slot(source, choice, host)
    progress.enter("checking the files")
    choice.recipe(source, choice.variants[0])
    mismatch = other_target(source, host, choice.request)
    if mismatch:
        supervisor.tell(mismatch)
    with store.locked(slot.engine, lambda: progress.enter("waiting for another build of the same engine")):
        record = None if rebuild else _find(slot, host)
        earlier = record if _engine(slot, record, choice) else None
        if _proof_holds(earlier, host):
            verdict = "The engine is up to date"
        else:
            if earlier:
                supervisor.tell("The engine is here, but its proof is not current. Proving it again.")
            supervisor.log = LogFile(slot.log, keep=earlier is not None)
            try:
                outcome = Attempts(supervisor, source, choice, host, slot).run(earlier)
                outcome.update(proof=proof_key(), had_nvrtc=host.own_nms, multiprocessors=host.multiprocessors)
                record = slot.keep(outcome)
            finally:
                slot.clear_candidate()
                supervisor.log.close()
                if earlier and not source.bare:
                    _withdraw_if_disproved(supervisor, source, slot, earlier)
            done = "Done" if earlier else "Built"
            verdict = "{} in {}, with a peak of {} MB".format(done, progress.elapsed, record["peak_mb"])
    engine = _engine(slot, record, choice)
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


def _slot(source: Source, choice: Choice, host: Host) -> store.Slot:
    variant, request = choice.variants[0], choice.request
    facts = {
        "revision": REVISION,
        "files": source.content,
        "graph": variant.file,
        "precision": choice.precision,
        "batch": variant.batch,
        "size": request.size,
        "dla": request.dla,
        "machine": host.identity,
    }
    return store.Slot(store.engine_folder(source.bundle.folder), source.engine_prefix + choice.precision, facts)


def _find(slot: store.Slot, host: Host) -> Optional[Dict[str, Any]]:
    """GPUs of one name can differ in size, as the Xavier NX's and the AGX Xavier's do."""
    record = slot.find()
    return record if record and record.get("multiprocessors", host.multiprocessors) == host.multiprocessors else None


def _engine(slot: store.Slot, record: Optional[Dict[str, Any]], choice: Choice) -> Optional[BuiltEngine]:
    record = record or {}
    built = [variant for variant in choice.variants if variant.file == record.get("graph")]
    path = record.get("path", runtime.GRAPH)
    return BuiltEngine(slot.engine, built[0], choice.precision, path, record.get("slower")) if built else None


def proof_key() -> str:
    return store.digest([PROOF_REVISION, runtime.kernel_source().decode()])


def _proof_holds(record: Optional[Dict[str, Any]], host: Host) -> bool:
    """It does not cover other kernels than those that it ran, nor kernels that could not be compiled then."""
    return bool(record and record.get("proof") == proof_key() and (record.get("had_nvrtc") or not host.own_nms))


def _owner(source: Source, host: Host) -> str:
    return source.content + " " + host.model


def _last_request(source: Source, host: Host) -> Request:
    last = store.read_json(store.engine_folder(source.bundle.folder) / LAST_BUILD)
    try:
        request = Request(**{name: last["request"][name] for name in ("precision", "nms", "batch", "dla")})
        request.validate()
    except (KeyError, TypeError, BadInput):
        return Request()
    return request if last.get("for") == _owner(source, host) else Request()
