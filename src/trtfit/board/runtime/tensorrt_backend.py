"""Opens a bundle's engine for running."""

from typing import Optional, Union

from .. import building, cuda
from ..adapter.running import Engine
from ..bundle import Bundle
from ..console import note
from ..errors import Refused
from ..spec import Selection
from . import kernels
from .gpu_pipeline import GpuPipeline
from .models import LoadedDetector, LoadedNetwork
from .pipeline import HostPipeline, Pipeline
from .session import Session


def load(
    bundle: Bundle, precision: Optional[str], selection: Optional[Selection]
) -> Union[LoadedDetector, LoadedNetwork]:
    return load_built(bundle, building.ensure_engine(bundle, precision), selection)


def load_built(
    bundle: Bundle, built: "building.BuiltEngine", selection: Optional[Selection]
) -> Union[LoadedDetector, LoadedNetwork]:
    def read_engine() -> Engine:
        return Engine(built.path.read_bytes())

    variant = built.variant
    pipeline: Pipeline
    with cuda.Current():
        engine = read_engine()
        if selection is None:
            return LoadedNetwork(Session(engine), variant, "tensorrt", built.precision)
        try:
            module = kernels.load(built.path.parent)
        except Refused as error:
            note("Resizing and NMS run on the CPU, which is slower: {}. See `trtfit doctor`.".format(error))
            pipeline = HostPipeline(Session(engine), bundle.manifest, variant, selection)
        else:
            pipeline = GpuPipeline(engine, read_engine, module, bundle.manifest, variant, selection)
    return LoadedDetector(pipeline, "tensorrt", built.precision)
