"""A log as people paste it, searched in time linear in its length."""

import bisect
import re
import string
from typing import Iterator, Optional, Pattern, Tuple

_COLOUR = re.compile(r"(?:\x1b|\^\[|\ufffd|\u241b|\\x1b|\\033|\\u001b)\[[0-9;?]{0,20}[A-Za-z]")
_PASTED = (
    *(("\r\n", "\n"), ("\r", "\n"), ("\0", ""), ("\xa0", " "), ("\\_", "_"), ("\u2026", "...")),
    *(("\u201c", '"'), ("\u201d", '"'), ("\u2018", "'"), ("\u2019", "'"), ("\u2013", "--"), ("\u2014", "---")),
    *(("&quot;", '"'), ("&#39;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&nbsp;", " "), ("&amp;", "&")),
)
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = bytes(code for code in range(256) if not bytes([code]).isalnum())
_BLOCK = 4096
_NEAR = 80
_REACH = 240  # how much of a long line is quoted on either side of a match


def fold(text: str) -> bytes:
    """Only the letters and digits, in lower case: what survives line wrapping, Markdown and curly quotes."""
    return text.encode("ascii", "ignore").translate(_LOWER, _DROPPED)


class Log:
    """The text of a log. Positions are indices into `text`."""

    def __init__(self, text: str) -> None:
        text = _COLOUR.sub("", text)
        for pasted, plain in _PASTED:
            text = text.replace(pasted, plain)
        self.text = text
        blocks = [fold(text[start : start + _BLOCK]) for start in range(0, len(text), _BLOCK)]
        self._folded = b"".join(blocks)
        self._block_starts = [0]
        for block in blocks:
            self._block_starts.append(self._block_starts[-1] + len(block))

    def find(self, *phrases: str) -> Optional[int]:
        """Where the earliest of the phrases starts, comparing only letters and digits."""
        offsets = [offset for offset in (self._folded.find(fold(phrase)) for phrase in phrases) if offset >= 0]
        return self._unfold(min(offsets)) if offsets else None

    def find_after(self, opening: str, phrase: str) -> Optional[int]:
        """Where `phrase` first follows `opening` within a line or so."""
        pattern = fold(opening) + b".{0,%d}?(" % _NEAR + fold(phrase) + b")"
        match = re.search(pattern, self._folded) if self.has(phrase) else None
        return self._unfold(match.start(1)) if match else None

    def has(self, *phrases: str) -> bool:
        return any(fold(phrase) in self._folded for phrase in phrases)

    def line_number(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def line(self, position: int) -> str:
        """The line around `position`, cut where it is long."""
        before = self.text[max(position - _REACH, 0) : position].rpartition("\n")[2]
        after = self.text[position : position + _REACH].partition("\n")[0]
        cut_before, cut_after = ("..." if len(part) == _REACH else "" for part in (before, after))
        return " ".join((cut_before + before + after + cut_after).split())

    def lines_with(self, pattern: Pattern[str], start: int) -> Iterator[Tuple[int, str]]:
        """The position of the first match in each line that has one, and that line."""
        match = pattern.search(self.text, start)
        while match:
            yield match.start(), self.line(match.start())
            end = self.text.find("\n", match.end())
            match = pattern.search(self.text, end) if end >= 0 else None

    def _unfold(self, offset: int) -> int:
        block = bisect.bisect_right(self._block_starts, offset) - 1
        start = block * _BLOCK
        kept = [index for index, letter in enumerate(self.text[start : start + _BLOCK]) if fold(letter)]
        return start + kept[offset - self._block_starts[block]]
