"""What a proof comes to."""

from typing import NamedTuple, Optional

from ..runtime import GRAPH

MORE_PICTURES = "convert again with --images, on pictures that show what the model detects"


class Verdict(NamedTuple):
    wrong: Optional[str] = None  # where the engine's answers part from the original's
    unproved: Optional[str] = None  # why, though nothing was found wrong, the claim cannot be made
    margin: Optional[float] = None  # how many times further off the engine could have been
    path: str = GRAPH  # the fastest of `runtime.PATHS` that gave right answers
    slower: Optional[str] = None  # why that is not the fastest of all
    milliseconds: Optional[float] = None  # that the GPU takes for the network, at the usual batch


def too_weak(unseen: Optional[str]) -> Optional[str]:
    """Why an engine is unproved, if there is a fault that the probe would not show."""
    return unseen and "on this probe an engine with {} would pass too; {}".format(unseen, MORE_PICTURES)
