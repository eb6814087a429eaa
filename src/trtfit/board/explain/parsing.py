"""The ONNX parser's refusals, from the catalogue that `trtfit check` quotes."""

import re
from typing import Iterator, List, Optional

from ..jetson import where_to_get
from ..parser_messages import MESSAGES, Message
from .findings import BUILD, CHECK, CONVERT, Cure, Finding, Role
from .log import Log, fold

_NODE_DUMP = re.compile(r"(?:Begin|End) node|\b(?:input|output|name|op_type): \"|Invalid Node - |In function \w")
_DISTINCTIVE = 20  # letters; a shorter phrase, once folded, turns up inside other words


def is_node_dump(line: str) -> bool:
    """Whether the line only says where the parser stood."""
    return bool(_NODE_DUMP.search(line))


def find(log: Log) -> Iterator[Finding]:
    taken: List[int] = []
    for message in MESSAGES:
        if message.harmless or "<op>" in message.text:  # see noise.py and plugins.py
            continue
        position = _position(log, message)
        # Specific entries come first, and a general one must not claim their line again.
        if position is not None and log.line_number(position) not in taken:
            taken.append(log.line_number(position))
            yield Finding(message.rule + ":" + message.key, Role.CAUSE, position, _meaning(message), _cure(message))


def _position(log: Log, message: Message) -> Optional[int]:
    found = (_find_phrase(log, phrase) for phrase in message.phrases)
    return min((position for position in found if position is not None), default=None)


def _find_phrase(log: Log, phrase: str) -> Optional[int]:
    function, bare, condition = phrase.partition(": [8] Assertion failed: ")
    if bare:  # what stands between the two depends on who printed the error
        return log.find_after(function, condition)
    if len(fold(phrase)) < _DISTINCTIVE:
        position = log.text.find(phrase)
        return position if position >= 0 else None
    return log.find(phrase.replace("This version of TensorRT ", ""))  # people quote it without


def _meaning(message: Message) -> str:
    meaning = "TensorRT refuses the model because {} (rule {}).".format(message.cause, message.rule)
    if message.fixed_in:
        meaning += " This message is gone from {} on.".format(where_to_get(message.fixed_in))
    return meaning


def _cure(message: Message) -> Cure:
    if message.repaired:
        return Cure(
            "TensorRT shows one error at a time, so there may be more. Convert the model on any PC, which repairs "
            "them together, then build where the GPU is. Do not rebuild TensorRT.",
            (CONVERT, BUILD),
        )
    return Cure(
        "Export the model again without this; convert cannot repair it. check names the node and every other blocker.",
        (CHECK,),
    )
