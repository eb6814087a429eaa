"""Tells a video file that was cut off from a whole one, by the lengths that its container states.

OpenCV ends both alike. Its count of frames is no guide: that is too high for a whole file with a varying rate, a longer
sound track or a trimmed start.
"""

import os
import struct
from typing import BinaryIO, Callable, Iterator, Optional, Tuple

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"free", b"skip", b"wide", b"sidx", b"styp")
_MATROSKA = b"\x1a\x45\xdf\xa3"
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_RIFF_OPEN = (bytes(4), b"\xff" * 4)  # in place of a length that was not yet known
_TS_SYNC = b"\x47"
_MOST_PARTS = 1 << 20

# From the first bytes of a part of the file to its length; None if they start no part, or state no length.
_Measure = Callable[[bytes], Optional[int]]


def is_cut_off(path: str) -> bool:
    """False also where the format cannot show it, as with a bare H.264 stream."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        head = file.read(4096)
        if head[4:8] in _MP4_BOXES:
            return _overruns(file, 0, size, _mp4_box)
        if head.startswith(b"RIFF"):
            never_finished = head[4:8] in _RIFF_OPEN
            return _overruns(file, 0, size, _riff_chunk if never_finished else _riff_file)
        if head.startswith(_MATROSKA):
            return _overruns(file, 0, size, _matroska_element)
        if head.startswith(b"FLV"):
            return _overruns(file, 13, size, _flv_tag)
    if _ASF_FILE_PROPERTIES in head:
        start = head.index(_ASF_FILE_PROPERTIES) + 40
        return int.from_bytes(head[start : start + 8], "little") > size
    for packet in (188, 192):  # a transport stream, and a camcorder's with time stamps
        if head[packet - 188 :: packet][:8] == _TS_SYNC * 8:
            return size % packet != 0
    return False


def ends_in_zeros(path: str) -> bool:
    """As a copy does that was given its full length first, and then not finished."""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - 4096))
        return not any(file.read())


def is_finished_mp4(path: str) -> bool:
    """Whether it has all of its index, which is written last, and without which no frame plays."""
    with open(path, "rb") as file:
        size = os.path.getsize(path)
        return any(head[4:8] == b"moov" and end <= size for head, end in _parts(file, 0, _mp4_box))


def _overruns(file: BinaryIO, start: int, size: int, measure: _Measure) -> bool:
    return any(end > size for _, end in _parts(file, start, measure))


def _parts(file: BinaryIO, position: int, measure: _Measure) -> Iterator[Tuple[bytes, int]]:
    """The first bytes of each part, and where it says that it ends."""
    size = os.fstat(file.fileno()).st_size
    for _ in range(_MOST_PARTS):
        if position >= size:
            return
        file.seek(position)
        head = file.read(16).ljust(16, b"\0")
        length = measure(head)
        if not length:
            return
        position += length
        yield head, position


def _mp4_box(head: bytes) -> Optional[int]:
    length, kind, long_length = struct.unpack(">I4sQ", head)
    return None if kind not in _MP4_BOXES else int(long_length if length == 1 else length)


def _riff_file(head: bytes) -> Optional[int]:
    return _riff_chunk(head) if head.startswith(b"RIFF") else None


def _riff_chunk(head: bytes) -> Optional[int]:
    if head[:4] in (b"RIFF", b"LIST") and head[4:8] in _RIFF_OPEN:
        return 12
    length = int.from_bytes(head[4:8], "little")
    return 8 + length + length % 2


def _matroska_element(head: bytes) -> Optional[int]:
    """A live recording leaves its outer elements' lengths open, and then those within them are measured."""
    id_bytes = 9 - head[0].bit_length()
    length_bytes = 9 - head[id_bytes].bit_length()
    if id_bytes > 4 or length_bytes > 8:
        return None
    unknown = (1 << 7 * length_bytes) - 1
    length = int.from_bytes(head[id_bytes : id_bytes + length_bytes], "big") & unknown
    return id_bytes + length_bytes + (0 if length == unknown else length)


def _flv_tag(head: bytes) -> Optional[int]:
    return 15 + int.from_bytes(head[1:4], "big") if head[0] in (8, 9, 18) else None
