"""Makes the pipeline for one of `PATHS`, for the proof and for `run` alike."""

from pathlib import Path
from typing import Callable, Optional

from ...core.bundle import ROWS, Bundle
from ...core.bundle.manifest import Manifest, Variant
from ...core.bundle.rows import load_rows
from ...core.spec import Selection
from ..device import cuda
from ..device.adapter.running import Engine
from . import CPU, GRAPH, kernels
from .fused_session import Decoding, FusedSession
from .gpu_pipeline import GpuPipeline
from .pipeline import HostPipeline, Pipeline
from .session import Session


def open_fused(engine: Engine, cache: Optional[Path], bundle: Bundle, variant: Variant) -> FusedSession:
    fusion = bundle.manifest.fusion
    assert fusion
    count = next(tensor.shape[1] for tensor in variant.outputs if tensor.role == "boxes")
    return FusedSession(
        engine, Decoding(kernels.load(cache), fusion, load_rows(bundle.checked(ROWS), fusion, count), variant)
    )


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
