"""The TensorRT and the GPU that an engine is built with, and is of use with."""

import re
from typing import Any, Dict, NamedTuple, Optional, Tuple

from ...core.bundle.manifest import PLUGIN_FORMS
from ...core.facts.jetson import Version, dotted
from ..device import adapter


class Host(NamedTuple):
    library: adapter.Library
    gpu: Optional[str] = None
    capability: Version = ()
    integrated: bool = False  # it shares the CPU's memory, as on a Jetson
    gpu_free_mb: int = 0
    own_nms: bool = False  # NVRTC is here to compile the runtime's NMS kernel
    plugins: Tuple[str, ...] = ()
    library_tactics: bool = False
    tactic_pool: bool = False  # this TensorRT takes a limit on all that its builder holds
    gpu_total_mb: int = 0
    multiprocessors: int = 0

    @property
    def identity(self) -> str:
        """Fit for a file name. All Orins have one name, and so have all Thors, whatever their size or power mode."""
        sized = self.integrated and self.capability >= (8, 7)
        return self.model + ("-{}sms".format(self.multiprocessors) if sized else "")

    @property
    def model(self) -> str:
        gpu = "{} sm{}".format(self.gpu, dotted(self.capability)) if self.gpu else "no gpu"
        return re.sub(r"[^a-z0-9.]+", "-", "{} {}".format(self.library.title, gpu).lower())

    @property
    def has_int8(self) -> bool:
        """The Nano (5.3) and the TX2 (6.2) have no INT8 instructions."""
        return self.gpu is None or (self.capability >= (6, 1) and self.capability != (6, 2))

    def has_nms(self, form: str) -> bool:
        """Whether `convert` takes that form for this TensorRT."""
        if form not in PLUGIN_FORMS:
            return True
        if form == "efficient" and self.library.line == (8, 0):
            return not self.integrated or self.capability >= (7, 0)  # its launch is too large for a Nano or a TX2
        line = self.library.line
        return not self.library.rtx and (line > (8, 0) if form == "efficient" else line < (11, 0))


def identify(measure_free: bool = False) -> Host:
    """Loads TensorRT and the driver into this process. The plugins are left out."""
    library = adapter.describe(adapter.import_tensorrt())
    from ..device import cuda, nvrtc  # they load NumPy, which the process that only watches a build can do without

    gpu = cuda.gpu(measure_free=False)
    if gpu is not None and measure_free and not gpu.integrated:  # on a Jetson, MemAvailable is the better figure
        gpu = cuda.gpu()
    if gpu is None:
        return Host(library)
    return Host(
        library,
        gpu.name,
        tuple(gpu.capability),
        gpu.integrated,
        gpu.free_bytes >> 20,
        own_nms=nvrtc.find() is not None,
        gpu_total_mb=gpu.total_bytes >> 20,
        multiprocessors=gpu.multiprocessors,
    )


def from_report(report: Dict[str, Any]) -> Host:
    """A `Host._asdict()` that has been through JSON."""
    host = Host(**report)
    return host._replace(
        library=adapter.Library(*host.library), capability=tuple(host.capability), plugins=tuple(host.plugins)
    )
