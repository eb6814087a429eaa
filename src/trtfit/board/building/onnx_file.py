"""The few facts that a build needs from a bare ONNX file, read without the `onnx` package, which boards lack."""

import mmap
import os
from pathlib import Path
from typing import Iterator, List, NamedTuple, Optional, Set, Tuple

from ...core.bundle.manifest import Tensor
from ...core.errors import BadInput

MAX_BYTES = 2 << 30  # protobuf's own limit
# These bound the time that a file of noise can take.
MAX_TOP_FIELDS = 10000
MAX_GRAPH_FIELDS = 1000000  # about 100,000 nodes

Span = Tuple[int, int]  # a field's start and end in the file; for a number, its value twice
_DTYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64"}


class Outline(NamedTuple):
    inputs: Tuple[Tensor, ...]  # -1 is any axis that is not fixed
    weight_files: Tuple[str, ...]
    precision: Optional[str]  # "int8" with Q/DQ nodes, "fp16" with weights of that type


def outline(path: Path) -> Outline:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if len(data) > MAX_BYTES:
                raise BadInput("{} is over 2 GB, which no ONNX file can be.".format(path))
            return _Reader(data).outline()
    except (ValueError, IndexError):
        raise BadInput(
            "{} is not an ONNX file, is cut short, or has over 100,000 nodes. `build` takes an ONNX file or a "
            "bundle; for any other model, run `trtfit convert` on a PC first.".format(path)
        ) from None


class _Reader:
    """Walks protobuf's wire format. The numbers are those of the fields in onnx.proto."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._budget = MAX_TOP_FIELDS

    def outline(self) -> Outline:
        (graph,) = self._all((0, len(self._data)), 7)
        self._budget = MAX_GRAPH_FIELDS
        inputs: List[Tensor] = []
        weights: Set[str] = set()
        files: Set[str] = set()
        operators: Set[str] = set()
        kinds: Set[int] = set()
        for number, span in self._fields(graph):
            if number == 1:
                operators.update(map(self._text, self._all(span, 4)))
            elif number == 5:
                weights.update(map(self._text, self._all(span, 8)))
                kinds.update(kind for kind, _ in self._all(span, 2))
                for entry in self._all(span, 13):
                    if self._text(self._all(entry, 1)[0]) == "location":
                        files.add(os.fsdecode(self._data[slice(*self._all(entry, 2)[0])]))
            elif number == 11:
                inputs.append(self._input(span))
        if not operators:
            raise ValueError("no nodes")
        inputs = [tensor for tensor in inputs if tensor.name not in weights]
        half = "float16" in map(_DTYPES.get, kinds)
        precision = "int8" if "DequantizeLinear" in operators else "fp16" if half else None
        return Outline(tuple(inputs), tuple(sorted(files)), precision)

    def _input(self, span: Span) -> Tensor:
        sizes = [self._all(axis, 1) for axis in self._all(span, 2, 1, 2, 1)]
        shape = tuple(size[0][0] if size and 0 < size[0][0] < 1 << 31 else -1 for size in sizes)
        kinds = self._all(span, 2, 1, 1)
        return Tensor(self._text(self._all(span, 1)[0]), "raw", _DTYPES.get(kinds[0][0], "") if kinds else "", shape)

    def _all(self, span: Span, *path: int) -> List[Span]:
        spans = [span]
        for wanted in path:
            spans = [inner for outer in spans for number, inner in self._fields(outer) if number == wanted]
        return spans

    def _text(self, span: Span) -> str:
        return self._data[span[0] : span[1]].decode("utf-8", "replace")

    def _fields(self, span: Span) -> Iterator[Tuple[int, Span]]:
        position, end = span
        while position < end:
            self._budget -= 1
            tag, position = self._number(position)
            if tag < 8 or self._budget < 0:
                raise ValueError("no field")
            if tag & 7 == 0:
                value, position = self._number(position)
                yield tag >> 3, (value, value)
                continue
            if tag & 7 not in (1, 2, 5):
                raise ValueError("no wire type")
            size, position = self._number(position) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, position)
            if position + size > end:
                raise ValueError("cut short")
            yield tag >> 3, (position, position + size)
            position += size

    def _number(self, position: int) -> Tuple[int, int]:
        value = 0
        for count in range(10):
            byte = self._data[position + count]
            value |= (byte & 127) << (7 * count)
            if byte < 128:
                return value, position + count + 1
        raise ValueError("no number")
