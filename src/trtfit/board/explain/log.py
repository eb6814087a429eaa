"""A log as people paste it, searched in time linear in its length."""

import bisect
import copy
import re
import string
from typing import Iterable, Iterator, NamedTuple, Optional, Pattern, Tuple

Span = Tuple[int, int]

# In a phrase, these stand for a number and for up to a line or so of anything.
NUMBER = "<n>"
GAP = "<...>"

_COLOUR = re.compile(r"(?:\x1b|\^\[|\ufffd|\u241b|\\x1b|\\033|\\u001b)\[[0-9;?]{0,20}[A-Za-z]")
_PASTED = (
    *(("\r\n", "\n"), ("\r", "\n"), ("\0", ""), ("\xa0", " "), ("\\_", "_"), ("\u2026", "...")),
    *(("\u201c", '"'), ("\u201d", '"'), ("\u2018", "'"), ("\u2019", "'"), ("\u2013", "--"), ("\u2014", "---")),
    *(("&quot;", '"'), ("&#39;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&nbsp;", " "), ("&amp;", "&")),
    *(("\\[", "["), ("\\]", "]")),
)
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = bytes(code for code in range(256) if not bytes([code]).isalnum())
_KEPT = re.compile("[A-Za-z0-9]")
_HOLE = re.compile("({}|{})".format(re.escape(NUMBER), re.escape(GAP)))
_HOLES = {NUMBER: b"[0-9]{0,9}", GAP: b".{0,80}?"}
_LINE = re.compile(r"\S[^\n]*")
_SEVERITY = re.compile(r"\[[EFWIV]\]|\[TensorRT\] [A-Z]{4}")
_WORDS = re.compile(r"[a-z]{2}")
_BLOCK = 4096
_REACH = 240  # how much of a long line is quoted on either side of a match


def fold(text: str) -> bytes:
    """Only the letters and digits, in lower case: what survives line wrapping, Markdown and curly quotes."""
    return text.encode("ascii", "ignore").translate(_LOWER, _DROPPED)


def pattern_of(phrase: str) -> Pattern[bytes]:
    """Matches the phrase in folded text. Group 1 is what follows its last hole."""
    parts = [_HOLES.get(part) or fold(part) for part in _HOLE.split(phrase)]
    return re.compile(b"".join(parts[:-1]) + b"(" + parts[-1] + b")")


class Entry(NamedTuple):
    """One message: a line, or a part of one where pasting has joined several."""

    number: int  # of the line
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Log:
    """The text of a log. Positions are indices into `text`."""

    def __init__(self, text: str) -> None:
        text = _COLOUR.sub("", text)
        for pasted, plain in _PASTED:
            text = text.replace(pasted, plain)
        self._index(text)

    def _index(self, text: str) -> None:
        self.text = text
        blocks = [fold(text[start : start + _BLOCK]) for start in range(0, len(text), _BLOCK)]
        self._folded = b"".join(blocks)
        self._block_starts = [0]
        for block in blocks:
            self._block_starts.append(self._block_starts[-1] + len(block))

    def without(self, spans: Iterable[Span]) -> "Log":
        """This log with the spans blanked, so that positions and line numbers still hold."""
        parts, done = [], 0
        for start, end in sorted(spans):
            start = max(start, done)
            parts += [self.text[done:start], "\n".join(" " * len(line) for line in self.text[start:end].split("\n"))]
            done = max(done, end)
        if not parts:
            return self
        blanked = copy.copy(self)
        blanked._index("".join(parts) + self.text[done:])
        return blanked

    def find(self, *phrases: str) -> Optional[int]:
        """Where the earliest of the phrases starts, comparing only letters and digits."""
        offsets = [offset for offset in map(self._offset, phrases) if offset >= 0]
        return self._unfold(min(offsets)) if offsets else None

    def has(self, *phrases: str) -> bool:
        return any(self._offset(phrase) >= 0 for phrase in phrases)

    def line_number(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def line(self, position: int) -> str:
        """The line around `position`, cut where it is long."""
        before = self.text[max(position - _REACH, 0) : position].rpartition("\n")[2]
        after = self.text[position : position + _REACH].partition("\n")[0]
        cut_before, cut_after = ("..." if len(part) == _REACH else "" for part in (before, after))
        return " ".join((cut_before + before + after + cut_after).split())

    def entries(self) -> Iterator[Entry]:
        number, counted = 1, 0
        for line in _LINE.finditer(self.text):
            start, end = line.span()
            number += self.text.count("\n", counted, start)
            counted, tag_end = end, None
            for tag in _SEVERITY.finditer(self.text, start, end):
                if tag_end is not None and _WORDS.search(self.text, tag_end, tag.start()):
                    yield Entry(number, start, self.text[start : tag.start()].rstrip())
                    start = tag.start()
                tag_end = tag.end()
            yield Entry(number, start, self.text[start:end].rstrip())

    def _offset(self, phrase: str) -> int:
        offset = self._folded.find(fold(_HOLE.split(phrase)[-1]))
        if offset < 0 or not _HOLE.search(phrase):
            return offset
        match = pattern_of(phrase).search(self._folded)
        return match.start(1) if match else -1

    def _unfold(self, offset: int) -> int:
        block = bisect.bisect_right(self._block_starts, offset) - 1
        kept = list(_KEPT.finditer(self.text, block * _BLOCK, (block + 1) * _BLOCK))
        return kept[offset - self._block_starts[block]].start()
