"""Makes the pipeline for one of `PATHS`, for the proof and for `run` alike."""

from pathlib import Path
from typing import Callable, Optional

from ...core.bundle.manifest import Manifest, Variant
from ...core.spec import Selection
from ..device import cuda
from ..device.adapter.running import Engine
from . import CPU, GRAPH, kernels
from .gpu_pipeline import GpuPipeline
from .pipeline import HostPipeline, Pipeline
from .session import Session


def open_path(
    path: str,
    session: Session,
    reload: Callable[[], Engine],
    cache: Optional[Path],
    manifest: Manifest,
    variant: Variant,
    selection: Selection,
) -> Pipeline:
    """Raises `Refused` if the path needs kernels that cannot be had."""
    if path == CPU:
        return HostPipeline(session, manifest, variant, selection)
    with cuda.Current():
        return GpuPipeline(session, reload, kernels.load(cache), manifest, variant, selection, path == GRAPH)
