"""Opens a bundle's engine for running."""

from typing import Optional, Union

from .. import building, cuda
from ..adapter.running import Engine
from ..bundle import Bundle
from ..console import note
from ..errors import Refused
from ..spec import Selection
from . import CPU
from .models import LoadedDetector, LoadedNetwork
from .paths import open_path
from .session import Session

_ON_CPU = "Resizing and NMS run on the CPU, which is slower: {}. See `trtfit doctor`."


def load(
    bundle: Bundle, precision: Optional[str], selection: Optional[Selection]
) -> Union[LoadedDetector, LoadedNetwork]:
    """On the path that the engine was proved with."""
    built = building.ensure_engine(bundle, precision)

    def read_engine() -> Engine:
        return Engine(built.path.read_bytes())

    with cuda.Current():
        session = Session(read_engine())
    if selection is None:
        return LoadedNetwork(session, built.variant, "tensorrt", built.precision)
    recipe = session, read_engine, built.path.parent, bundle.manifest, built.variant, selection
    if built.runs_on == CPU:
        note(_ON_CPU.format(built.slower))
    try:
        pipeline = open_path(built.runs_on, *recipe)
    except Refused as error:
        if cuda.lacks_memory(error):
            raise
        note(_ON_CPU.format(error))
        pipeline = open_path(CPU, *recipe)
    return LoadedDetector(pipeline, "tensorrt", built.precision)
