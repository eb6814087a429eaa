"""The board's Python API: `build` and `load`."""

import importlib.util
from typing import Any, Optional

from ..core.bundle import Bundle, PathLike, open_bundle
from ..core.bundle.manifest import PRECISIONS
from ..core.console import note
from ..core.errors import BadInput, Refused
from .building import build, ensure_engine
from .device import adapter, cuda
from .runtime import BACKENDS, onnx_backend
from .runtime.loaded import LoadedDetector, LoadedNetwork
from .runtime.pipeline import HostPipeline
from .runtime.wishes import checked_threshold

__all__ = ["build", "load"]


def load(
    bundle: PathLike,
    *,
    backend: Optional[str] = None,
    precision: Optional[str] = None,
    threshold: Optional[float] = None,
) -> Any:
    """Opens a bundle for running, and builds its engine first if that is missing or stale.

    `backend` is "tensorrt" or "onnxruntime"; by default TensorRT, where there is a GPU. `precision` and `threshold`,
    the score that a detection must exceed, default to the bundle's own. Gives a `LoadedDetector`, or a
    `LoadedNetwork` for a model that is no known detector.
    """
    for name, value, choices in (("backend", backend, BACKENDS), ("precision", precision, PRECISIONS)):
        if value is not None and value not in choices:
            raise BadInput("the {} must be one of {}, not {!r}.".format(name, ", ".join(choices), value))
    threshold = None if threshold is None else checked_threshold(threshold)
    opened = open_bundle(bundle)
    selection = opened.manifest.selection
    if selection and threshold is not None:
        selection = selection._replace(score_threshold=threshold)

    if _choose_backend(backend) == "tensorrt":
        from .runtime import tensorrt_backend

        return tensorrt_backend.load(ensure_engine(opened, precision), opened, selection)
    network, variant = onnx_backend.open_network(opened, precision)
    precision = variant.precision or "fp32"
    if selection is None:
        return LoadedNetwork(network, variant, "onnxruntime", precision)
    pipeline = HostPipeline(network, opened.manifest, variant, selection)
    return LoadedDetector(pipeline, "onnxruntime", precision, opened.manifest, selection)


def open_detector_bundle(folder: PathLike) -> Bundle:
    """For the commands that work on pictures."""
    bundle = open_bundle(folder)
    if bundle.manifest.selection is None:
        raise Refused(
            "{} is no known detector, so its outputs cannot be read as boxes. From Python, "
            "`trtfit.load(bundle)(tensors)` gives them raw.".format(bundle.manifest.source)
        )
    return bundle


def _choose_backend(asked: Optional[str]) -> str:
    if asked == "onnxruntime":
        return asked
    lack = _lack()
    if lack is None:
        return "tensorrt"
    if asked:
        raise Refused("TensorRT cannot run here: {}. Run `trtfit doctor`, or use --backend onnxruntime.".format(lack))
    if not importlib.util.find_spec("onnxruntime"):
        raise Refused("the model cannot run here: {}, and ONNX Runtime is missing. Run `trtfit doctor`.".format(lack))
    note("Running on the CPU with ONNX Runtime: {}.".format(lack))
    return "onnxruntime"


def _lack() -> Optional[str]:
    if cuda.gpu(measure_free=False) is None:
        return "no GPU is available"
    if adapter.installed() is None:
        return "TensorRT is not installed for this Python"
    return None
