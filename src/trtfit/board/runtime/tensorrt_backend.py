"""Opens a proved engine for running."""

from typing import Optional, Union

from ...core.bundle import Bundle
from ...core.console import note
from ...core.errors import Refused
from ...core.spec import Selection
from ..device import cuda
from ..device.adapter.running import Engine
from . import CPU, GRAPH
from .built_engine import BuiltEngine
from .loaded import LoadedDetector, LoadedNetwork
from .paths import open_fused, open_path
from .pipeline import Pipeline
from .session import Session

_ON_CPU = "Resizing and NMS run on the CPU, which is slower: {}. See `trtfit doctor`."


def load(built: BuiltEngine, bundle: Bundle, selection: Optional[Selection]) -> Union[LoadedDetector, LoadedNetwork]:
    """On the path that the engine was proved with."""
    manifest = bundle.manifest
    if built.fused and selection:
        try:
            return LoadedDetector(_fused(built, bundle, selection), "tensorrt", built.precision, manifest, selection)
        except Refused as error:  # without its kernels, the ordinary engine may still run
            if cuda.lacks_memory(error):
                raise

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


def _fused(built: BuiltEngine, bundle: Bundle, selection: Selection) -> Pipeline:
    def read_engine() -> Engine:
        assert built.fused
        return Engine(built.fused.read_bytes())

    with cuda.Current():
        session = open_fused(read_engine(), built.path.parent, bundle, built.variant)
    return open_path(GRAPH, session, read_engine, built.path.parent, bundle.manifest, built.variant, selection)
