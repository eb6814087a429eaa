"""The ONNX parser's refusals, from the catalogue that `trtfit check` quotes."""

from typing import Iterator, List, Optional

from ...core.facts.jetson import where_to_get
from ...core.facts.parser_messages import MESSAGES, Message
from .findings import BUILD, CHECK, CONVERT, Cure, Finding, Role
from .log import GAP, Log, fold

_DISTINCTIVE = 20  # letters; a shorter phrase, once folded, turns up inside other words
# Other versions' words for an entry of the catalogue.
_FURTHER = {"zero-point": ("shiftIsAllZeros(zeroPoint)", "Non-zero zero point is not supported")}
_CURES = {
    "zero-point": Cure(
        "Start from the FLOAT model, or quantise symmetrically to INT8 (in ONNX Runtime, QInt8 with "
        "`ActivationSymmetric`). check tells whether convert can repair this one.",
        (CHECK,),
    )
}


def find(log: Log) -> Iterator[Finding]:
    taken: List[int] = []
    for message in MESSAGES:
        if message.harmless or "<op>" in message.text:  # see noise.py and plugins.py
            continue
        phrases = [_as_logged(phrase) for phrase in message.phrases + _FURTHER.get(message.key, ())]
        position = min((at for at in (_find(log, phrase) for phrase in phrases) if at is not None), default=None)
        # Specific entries come first, and a general one must not claim their line again.
        if position is not None and log.line_number(position) not in taken:
            taken.append(log.line_number(position))
            cure = _CURES.get(message.key) or _cure(message)
            yield Finding(message.rule + ":" + message.key, Role.CAUSE, position, _meaning(message), cure, phrases)


def _as_logged(phrase: str) -> str:
    # What stands between a function and its assertion depends on who printed the error.
    return phrase.replace(": [8] Assertion failed: ", GAP).replace("This version of TensorRT ", "")


def _find(log: Log, phrase: str) -> Optional[int]:
    if len(fold(phrase)) >= _DISTINCTIVE:
        return log.find(phrase)
    position = log.text.find(phrase)
    return position if position >= 0 else None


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
