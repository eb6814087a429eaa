"""What the first bytes of a serialized engine say about it."""

import json
import shlex
import struct
from typing import Any, Dict, NamedTuple, Optional

_MAGICS = (b"ptrt", b"ftrt", b"vtrt")  # TensorRT 7 and 8, the later ones, TensorRT-RTX
_HEADER_BYTES = 28
# Format numbers are not release numbers. These pairs come from users' reports, where both were stated.
FORMATS = {96: "7.1", 205: "8.2", 213: "8.4", 232: "8.5"}


class EngineFile(NamedTuple):
    prefix_bytes: int
    json_prefix: bool
    made_by: str

    def as_json(self) -> Dict[str, Any]:
        return {"kind": "engine", **self._asdict()}

    def render(self, name: str) -> str:
        lines = ["This is a TensorRT engine. " + self.made_by]
        if self.prefix_bytes:
            kind = "a length and a JSON block, as ultralytics writes" if self.json_prefix else "not TensorRT's"
            lines += [
                "It has a foreign prefix of {} bytes ({}), so TensorRT rejects its magic tag.".format(
                    self.prefix_bytes, kind
                ),
                "",
                "What to do: load it with the tool that wrote it, or strip the prefix.",
                "    tail -c +{} {} > bare.engine".format(self.prefix_bytes + 1, shlex.quote(name)),
            ]
        else:
            lines += [
                "It has no foreign prefix.",
                "",
                "What to do: load it with the very TensorRT version and the GPU model that built it. Anywhere else, "
                "build it again there.",
                "    trtfit build BUNDLE",
            ]
        return "\n".join(lines)


def read_engine(start: bytes) -> Optional[EngineFile]:
    """Describes the engine that the file's first bytes hold; None if they hold none."""
    offset = _json_prefix(start)
    json_prefix = offset is not None
    if offset is None:
        # A zero byte soon after the magic tells an engine from a log that mentions the word.
        found = (start.find(magic) for magic in _MAGICS)
        offset = min((at for at in found if at >= 0 and b"\0\0" in start[at + 4 : at + 16]), default=None)
    if offset is None:
        return None
    return EngineFile(offset, json_prefix, _made_by(start[offset : offset + _HEADER_BYTES]))


def _json_prefix(start: bytes) -> Optional[int]:
    end = 4 + int.from_bytes(start[:4], "little")
    if start[end : end + 4] not in _MAGICS:
        return None
    try:
        json.loads(start[4:end].decode("utf-8"))
    except (ValueError, RecursionError):
        return None
    return end


def _made_by(header: bytes) -> str:
    if len(header) < _HEADER_BYTES:
        return "It is cut off inside its header."
    magic, layout, number, major, minor, patch, build = struct.unpack("<4sII12x4B", header)
    if magic != b"ptrt" and layout == 0 and 1 <= major <= 30:
        product = "TensorRT" if major >= 8 else "TensorRT-RTX"
        return "{} {}.{}.{}.{} made it.".format(product, major, minor, patch, build)
    if magic == b"ptrt" and number in FORMATS:
        return "TensorRT {} made it, going by its format number, {}.".format(FORMATS[number], number)
    return "Its header does not tell which TensorRT made it."
