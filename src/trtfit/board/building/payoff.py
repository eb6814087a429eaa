"""Whether INT8 is worth its loss of accuracy on this GPU, by the times that the engines' proofs recorded."""

from typing import Optional

from ...core.errors import Refused
from .choice import Choice, choose
from .host import Host
from .records import find, slot_for
from .source import Source

_WORTHWHILE = 1.05  # times as fast; two builds of one graph can differ by less


def of_int8(source: Source, choice: Choice, host: Host) -> Optional[str]:
    """What to tell the user after a build in INT8, or in FP16 beside one."""
    if "int8" not in (choice.precision, source.bundle.manifest.precision) or choice.precision == "fp32":
        return None
    try:
        choices = [choose(source, choice.request._replace(precision=name), host) for name in ("int8", "fp16")]
    except Refused:  # the bundle has only one of them
        return None
    for fused in (True, False):
        int8, half = (_milliseconds(source, each._replace(fused=fused), host) for each in choices)
        if int8 and half:
            times = "the network takes {:.3g} ms, and {:.3g} ms in FP16".format(int8, half)
            if half / int8 < _WORTHWHILE:
                return "INT8 is no faster on this GPU: {}. Use --precision fp16, which is more accurate.".format(times)
            return "INT8 is {:.2f} times as fast on this GPU: {}.".format(half / int8, times)
    return "INT8 is not faster on every GPU. `build --precision fp16` compares the two." if int8 else None


def _milliseconds(source: Source, choice: Choice, host: Host) -> Optional[float]:
    return (find(slot_for(source, choice, host), host) or {}).get("milliseconds")
