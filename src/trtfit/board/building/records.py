"""Which stored engine answers a choice, and whether its proof still holds."""

from pathlib import Path
from typing import Any, Dict, Optional

from .. import runtime
from ..runtime.built_engine import BuiltEngine
from . import store
from .choice import Choice
from .host import Host
from .source import Source

FUSED = "-fused"  # in such an engine's name
REVISION = 1  # raise it when engines built by an earlier trtfit must no longer be used
PROOF_REVISION = 2  # raise it when they must only be proved again


def record_of(engine: Path) -> Dict[str, Any]:
    return store.read_json(engine.with_suffix(".json"))


def slot_for(source: Source, choice: Choice, host: Host) -> store.Slot:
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
    fusion = source.bundle.manifest.fusion
    if fusion and choice.fused:  # its proof covers the decoding too, which no file's hash does
        facts["fusion"] = fusion if fusion.extras else fusion[:-1]  # an earlier release's key has no such field
    title = source.engine_prefix + choice.precision + FUSED * choice.fused
    return store.Slot(store.engine_folder(source.bundle.folder), title, facts)


def find(slot: store.Slot, host: Host) -> Optional[Dict[str, Any]]:
    """GPUs of one name can differ in size, as the Xavier NX's and the AGX Xavier's do."""
    record = slot.find()
    return record if record and record.get("multiprocessors", host.multiprocessors) == host.multiprocessors else None


def engine_in(slot: store.Slot, record: Optional[Dict[str, Any]], choice: Choice) -> Optional[BuiltEngine]:
    record = record or {}
    built = [variant for variant in choice.variants if variant.file == record.get("graph")]
    path = record.get("path", runtime.GRAPH)
    return BuiltEngine(slot.engine, built[0], choice.precision, path, record.get("slower")) if built else None


def proof_key() -> str:
    return store.digest([PROOF_REVISION, runtime.kernel_source().decode()])


def meaning_key(source: Source) -> str:
    """What the manifest says of the engine's tensors, which someone may edit after a proof."""
    return store.digest([source.bundle.manifest.input, source.bundle.manifest.extras])


def edited_since(record: Dict[str, Any], source: Source) -> bool:
    return record.get("meaning") not in (None, meaning_key(source))


def is_current(record: Dict[str, Any], source: Source) -> bool:
    return record.get("proof") == proof_key() and not edited_since(record, source)


def proof_holds(record: Optional[Dict[str, Any]], source: Source, host: Host) -> bool:
    """It does not cover other kernels than those that it ran, nor kernels that could not be compiled then."""
    return bool(record and is_current(record, source) and (record.get("had_nvrtc") or not host.own_nms))
