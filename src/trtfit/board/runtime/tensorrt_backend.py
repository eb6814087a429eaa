"""Opens a proved engine for running."""

from typing import Optional, Union

from ...core.bundle.manifest import Manifest
from ...core.console import note
from ...core.errors import Refused
from ...core.spec import Selection
from ..device import cuda
from ..device.adapter.running import Engine
from . import CPU
from .built_engine import BuiltEngine
from .loaded import LoadedDetector, LoadedNetwork
from .paths import open_path
from .session import Session

_ON_CPU = "Resizing and NMS run on the CPU, which is slower: {}. See `trtfit doctor`."


def load(
    built: BuiltEngine, manifest: Manifest, selection: Optional[Selection]
) -> Union[LoadedDetector, LoadedNetwork]:
    """On the path that the engine was proved with."""

    def read_engine() -> Engine:
        return Engine(built.path.read_bytes())

    with cuda.Current():
        session = Session(read_engine())
    if selection is None:
        return LoadedNetwork(session, built.variant, "tensorrt", built.precision)
    recipe = session, read_engine, built.path.parent, manifest, built.variant, selection
    if built.runs_on == CPU:
        note(_ON_CPU.format(built.slower))
    try:
        pipeline = open_path(built.runs_on, *recipe)
    except Refused as error:
        if cuda.lacks_memory(error):
            raise
        note(_ON_CPU.format(error))
        pipeline = open_path(CPU, *recipe)
    return LoadedDetector(pipeline, "tensorrt", built.precision, manifest, selection)
