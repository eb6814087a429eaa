"""The engines that builds have left for a bundle or an ONNX file, and which of them are of no more use."""

import re
from pathlib import Path
from typing import Any, Dict, Iterator, NamedTuple, Optional

from ...core.bundle import ENGINES, sha256
from ...core.bundle.manifest import PRECISIONS
from ...core.files import remove
from . import published, store
from .host import Host
from .records import FUSED, REVISION
from .source import Source


class Stored(NamedTuple):
    path: Path
    record: Dict[str, Any]
    stale: Optional[str]  # why it will not be used again


def stored_engines(source: Source, host: Optional[Host]) -> Iterator[Stored]:
    """Without a `host`, no engine counts as another machine's."""
    folder = store.engine_folder(source.bundle.folder)
    name = re.compile(
        r"{}({})({})?-[0-9a-f]{{12}}\.engine".format(re.escape(source.engine_prefix), "|".join(PRECISIONS), FUSED)
    )
    own_folder = folder == source.bundle.folder.absolute() / ENGINES
    for path in sorted(folder.glob("*.engine")):
        record = store.read_json(path.with_suffix(".json"))
        facts = record["request"] if isinstance(record.get("request"), dict) else {}
        # In the user's cache, and among files whose names differ only in odd letters, some are other models'.
        foreign = (not own_folder and facts.get("files") != source.content) or (
            source.bare and facts.get("graph") != source.bundle.manifest.source
        )
        if name.fullmatch(path.name) and not foreign:
            yield Stored(path, record, _why_stale(path, record, facts, source, host))


def discard(source: Source, engine: Stored) -> None:
    with store.locked(engine.path):
        if store.read_json(engine.path.with_suffix(".json")) != engine.record:
            return  # it has been built anew meanwhile
        if is_published(source, engine):
            published.withdraw(source.bundle.folder)
        for suffix in (".engine", ".json", ".log"):
            remove(engine.path.with_suffix(suffix))


def is_published(source: Source, engine: Stored) -> bool:
    return not source.bare and published.checksum(source.bundle.folder) == engine.record.get("sha256", "")


def _why_stale(
    path: Path, record: Dict[str, Any], facts: Dict[str, Any], source: Source, host: Optional[Host]
) -> Optional[str]:
    if not facts or record.get("sha256") != sha256(path):
        return "it is damaged"
    if facts.get("files") != source.content:
        return "it is from another conversion"
    if facts.get("revision") != REVISION:
        return "another version of trtfit built it"
    machine = re.sub(r"-[0-9]+sms$", "", str(facts.get("machine")))  # another power mode may come back
    return "it is for " + machine if host and machine != host.model else None
