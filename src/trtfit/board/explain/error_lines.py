"""Which lines of a log report an error, whether or not trtfit knows it. A doubtful line counts as one."""

import re
from typing import Iterator, NamedTuple, Optional

from .log import Entry, Log

# The program itself calls the line an error: TensorRT, ONNX Runtime, TensorFlow, Triton, apt and most loggers.
_MARKED = re.compile(
    r"\[(?:[EF][\]:]|[Ee]rror\]|[Ff]atal\]|critical\])|\b(?:ERROR|FATAL|CRITICAL)\b|[0-9]: [EF] |^[EF](?:[0-9]{4}|:) "
)
_WORDED = re.compile(
    r"(?<![\w./-])(?:errors?|fail(?:s|ed|ure)?|fatal|exception|assertion|abort(?:ed|ing)|invalid|unsupported|"
    r"can ?not|can't|could ?not|couldn't|unable to|not (?:found|supported|implemented)|no such (?:file|device)|"
    r"permission denied|undefined (?:reference|symbol)|out of memory|mismatch|timed out|core dumped|segmentation fault|"
    r"segfault|illegal (?:instruction|memory)|double free|stack smashing|terminate called|what(?=\(\):)|"
    r"unknown option|while parsing node)(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_NAMED = re.compile(r"[A-Za-z](?:Error|Exception)(?::|\]|$)|_(?:ERROR|FAILED|FAILURE)|\bFAILED_|\bcudaError[A-Z]")
_CALM = re.compile(
    r"\[(?:[IVWD][\]:]|info\]|warn|debug\]|verbose\])|[0-9]: [IW] |^[IW][0-9]{4} |\b(?:INFO|VERBOSE|DEBUG)\b|\bWARN|"
    r"[Ww]arning(?::| from)|^-- (?:Looking|Performing|Could NOT|Check)|(?:RUNNING|PASSED) TensorRT"
)
# A count stands at the start of a clause; in "x != 0 failed" and "layer 0 failed" the 0 is none.
_NONE_FAILED = re.compile(
    r"(?:^|[,;:(] ?|\b(?:with|and) )0 (?:\w{1,12} )?(?:failed|failures?|errors?)\b|"
    r"\b(?:no|without) (?:errors?|failures?)\b|"
    r"\b(?:failed|failures|errors) ?[:=] ?0(?=$|[,;)])",
    re.IGNORECASE,
)
# These say only where the error arose; the next line says what it is.
_HEADING = re.compile(r"(?:In function \w{1,80}:|CMake Error[^\n]{0,300}:|\[[EF]\](?: \[TRT\])?|ERROR:?)$")
_OWN_LINE = re.compile(r"\[[EFWIV]\]|\[TensorRT\]|&&&&")
_FRAME = re.compile(r'File "[^"\n]{1,400}", line [0-9]')
_RAISED = re.compile(r"(?:\w{1,60}\.){0,9}[A-Z]\w{1,60}(?::|$)")
_POINTER = re.compile(r"[~^]+$")


class ErrorLine(NamedTuple):
    entry: Entry
    position: int  # of the word that gives it away
    heading: Optional[Entry] = None

    @property
    def start(self) -> int:
        return (self.heading or self.entry).start


def error_lines(log: Log) -> Iterator[ErrorLine]:
    heading: Optional[ErrorLine] = None
    since_frame = 9  # lines since one of a Python traceback's frames
    for entry in log.entries():
        if heading:
            opened, heading = heading, None
            if not _OWN_LINE.search(entry.text):
                yield ErrorLine(entry, entry.start, opened.entry)
                continue
            yield opened

        if _FRAME.search(entry.text) and not _MARKED.search(entry.text):
            since_frame = 0
            continue
        since_frame += 0 if _POINTER.match(entry.text) else 1
        if since_frame <= 2 and _RAISED.match(entry.text):
            yield ErrorLine(entry, entry.start)
        elif since_frame > 1 or not _is_indented(log, entry):  # or it is the frame's source code
            offset = _error_word(entry.text)
            if offset is None:
                continue
            if _HEADING.search(entry.text[-400:]):
                heading = ErrorLine(entry, entry.start + offset)
            else:
                yield ErrorLine(entry, entry.start + offset)
    if heading:
        yield heading


def _is_indented(log: Log, entry: Entry) -> bool:
    return log.text.endswith("    ", 0, entry.start)


def _error_word(text: str) -> Optional[int]:
    marked = _MARKED.search(text)
    if marked:
        return marked.start()
    calm = _CALM.search(text)
    text = _NONE_FAILED.sub(lambda match: " " * len(match.group()), text[: calm.start()] if calm else text)
    word = _WORDED.search(text) or _NAMED.search(text)
    return word.start() if word else None
