"""Tells TensorFlow's files apart by their bytes, without TensorFlow."""

import contextlib
import enum
import re
import zlib
from pathlib import Path


class Kind(enum.Enum):
    FROZEN_GRAPH = enum.auto()
    SAVED_MODEL = enum.auto()
    CHECKPOINT = enum.auto()
    TEXT_GRAPH = enum.auto()
    ARCHIVE = enum.auto()


_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SIGNATURES = (
    # node { name: "..." op: "..." }. ONNX files open with their version number, or with their producer's name.
    (rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w./>-]{1,1000}\x12[\x01-\x7f][A-Z_]", Kind.FROZEN_GRAPH),
    # schema_version: 1, meta_graphs { meta_info_def { its version, operators or tags
    (rb"(\x08\x01)?\x12" + _VARINT + rb"\x0a" + _VARINT + rb"[\x0a\x12\x22]", Kind.SAVED_MODEL),
    # A .meta file: meta_info_def { stripped_op_list { op { name
    (rb"\x0a" + _VARINT + rb"\x12" + _VARINT + rb"\x0a" + _VARINT + rb"\x0a", Kind.CHECKPOINT),
    (rb"model_checkpoint_path:", Kind.CHECKPOINT),
    (rb"node\s*\{\s*name:", Kind.TEXT_GRAPH),
    (rb".{257}ustar", Kind.ARCHIVE),
)
_INDEX_ENDING = bytes.fromhex("57fb808b247547db")  # of the table that indexes a checkpoint
_SHARD = re.compile(r"\.data-[0-9]{5}-of-[0-9]{5}$")


def kind_of(path: Path) -> Kind | None:
    """What the file is, if it is one of TensorFlow's."""
    try:
        if not path.exists() or _SHARD.search(path.name):
            # Weights have no signature, and a checkpoint is customarily named by the prefix of its files.
            index = path.parent / (_SHARD.sub("", path.name) + ".index")
            return Kind.CHECKPOINT if index.is_file() and kind_of(index) is Kind.CHECKPOINT else None
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(4096)
            file.seek(max(path.stat().st_size - len(_INDEX_ENDING), 0))
            if file.read(len(_INDEX_ENDING)) == _INDEX_ENDING:
                return Kind.CHECKPOINT
    except OSError:
        return None
    if start.startswith(b"\x1f\x8b"):
        with contextlib.suppress(zlib.error):
            inside = zlib.decompressobj(wbits=31).decompress(start, 512)
            return Kind.ARCHIVE if inside[257:262] == b"ustar" else None
    return next((kind for signature, kind in _SIGNATURES if re.match(signature, start, re.DOTALL)), None)
