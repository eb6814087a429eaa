"""What `building` hands to the runtime."""

from pathlib import Path
from typing import NamedTuple, Optional

from ...core.bundle.manifest import Variant


class BuiltEngine(NamedTuple):
    path: Path
    variant: Variant  # with the batch range that was built
    precision: str
    runs_on: str  # the one of `runtime.PATHS` that was proved with it
    slower: Optional[str]  # why that is not the fastest
    fused: Optional[Path] = None  # a proved engine that leaves decoding to the runtime, which then takes that one
