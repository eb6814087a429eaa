"""The tuned path: a resize kernel, then network and NMS as one CUDA graph, and one wait for each batch."""

import contextlib
import time
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np

from ...core.bundle.graph_outputs import Tensors
from ...core.bundle.manifest import Manifest, Variant
from ...core.console import note
from ...core.errors import Refused
from ...core.results import Arrays
from ...core.spec import ROTATED, Detection, Selection
from ..device import cuda
from ..device.adapter.running import Engine
from . import gpu_extras, kernels
from .gpu_decode import Decoder
from .gpu_nms import Collector, Results, Selector
from .gpu_resize import Resizer
from .pipeline import Pipeline, needs_own_nms
from .session import Session

_STAGES = ("network", "nms")  # of the graph
_CURRENT = cuda.Current()


class GpuPipeline(Pipeline):
    def __init__(
        self,
        session: Session,
        reload: Callable[[], Engine],
        module: cuda.Module,
        manifest: Manifest,
        variant: Variant,
        selection: Selection,
        record: bool = True,
    ) -> None:
        assert manifest.input
        self.batch = variant.batch
        self._session, self._reload, self.records = session, reload, record
        self._module, self._manifest, self._variant, self._selection = module, manifest, variant, selection
        self._input = variant.inputs[0]
        self._graphs: Dict[Tuple[str, ...], cuda.Graph] = {}
        self._set_aside: Dict[Selection, tuple] = {}  # the output stage and graphs of the selection before this one
        self._count = 0  # the pictures in the running batch
        self._size = 0  # the batch that the engine is set to, which a static engine pads them to
        with _CURRENT:
            self._stream = self._session.stream
            self._resized = cuda.Event()
            self._session.set_shapes({self._input.name: (self.batch.max,) + self._input.shape[1:]})
            planes = self._session.address(self._input.name)
            self._resizer = Resizer(module, self._stream, manifest.input, planes, self.batch.max, session.half_lanes)
            self._results, self._nms = self._output_stage(selection, session.decoder)
        self.start([np.zeros((1, 1, 3), np.uint8)])  # so that the caller's first frame is as fast as the rest
        self.finish()

    def start(self, pictures: Sequence[Any], detach: bool = False) -> None:
        with _CURRENT:
            waits = self._take(pictures) and detach
            self._resizer.enqueue(self._size)
            if waits:
                self._resized.record(self._stream.handle)
            self._run(_STAGES)
            if waits:
                self._resized.wait()

    def finish(self) -> List[List[Detection]]:
        with _CURRENT:
            self._stream.wait()
        count, self._count = self._count, 0
        return [self._results.read(0)] if count == 1 else list(map(self._results.read, range(count)))

    def finish_arrays(self) -> List[Arrays]:
        with _CURRENT:
            self._stream.wait()
        count, self._count = self._count, 0
        return list(map(self._results.read_arrays, range(count)))

    def select_by(self, selection: Selection) -> None:
        if selection == self._selection:
            return
        with _CURRENT:
            self._stream.wait()
            stage = self._set_aside.get(selection) or self._output_stage(selection, self._session.decoder) + ({},)
            self._set_aside = {self._selection: (self._results, self._nms, self._graphs)}
        self._selection, (self._results, self._nms, self._graphs) = selection, stage

    def time_stages(self, pictures: Sequence[Any]) -> Dict[str, float]:
        with _CURRENT:
            events = [cuda.Event(timed=True) for _ in range(len(_STAGES) + 2)]
            started = time.perf_counter()
            self._take(pictures)
            seconds = {"copy": time.perf_counter() - started}
            self._run(_STAGES[:1])  # keeps the GPU busy while the rest is queued, or launching would be timed too
            events[0].record(self._stream.handle)
            self._resizer.enqueue(self._size)
            events[1].record(self._stream.handle)
            for stage, event in zip(_STAGES, events[2:]):
                self._run((stage,))
                event.record(self._stream.handle)
            self._stream.wait()
            seconds.update(zip(("resize",) + _STAGES, map(cuda.Event.seconds_since, events[1:], events)))
        started = time.perf_counter()
        self.finish()
        return dict(seconds, results=time.perf_counter() - started)

    def frame_buffer(self, width: int, height: int, channels: int = 3) -> np.ndarray:
        with _CURRENT:
            pixels = np.asarray(cuda.PinnedMemory(height * width * channels))
        pixels[:] = 0
        return pixels.reshape(height, width, channels)

    def pinned(self, pixels: np.ndarray) -> np.ndarray:
        with _CURRENT, contextlib.suppress(cuda.CudaError):
            return np.asarray(cuda.PinnedInPlace(pixels)).reshape(pixels.shape)
        return pixels

    def twin(self) -> "GpuPipeline":
        with _CURRENT:
            session = self._session.another(self._reload() if self._session.engine.dynamic else self._session.engine)
        recipe = self._module, self._manifest, self._variant, self._selection
        return GpuPipeline(session, self._reload, *recipe, record=self.records)

    def tensors(self) -> Tensors:
        with _CURRENT:
            return {one.role: self._session.download(one.name) for one in self._variant.inputs + self._variant.outputs}

    def choose_again(self, outputs: Tensors, selection: Selection) -> List[List[Detection]]:
        with _CURRENT:
            for tensor in self._variant.outputs:
                if tensor.role in outputs:
                    data = np.asarray(outputs[tensor.role], self._session.ports[tensor.name].dtype)
                    self._stream.upload(self._session.address(tensor.name), data)
            results, stage = self._results, self._nms
            if selection != self._selection or self._session.decoder:
                results, stage = self._output_stage(selection, None)
            stage.enqueue(self._size)
            self._stream.wait()
        return list(map(results.read, range(self._size)))

    def _take(self, pictures: Sequence[Any]) -> bool:
        if self._count:  # an interrupt came between `start` and `finish`
            self._stream.wait()
        size = max(len(pictures), self.batch.min)
        borrowed = self._resizer.take(pictures, size)
        if size != self._size:
            self._graphs.clear()  # they hold state of the context, which new shapes change
            self._set_aside.clear()
            self._size = 0
            self._session.set_shapes({self._input.name: (size,) + self._input.shape[1:]})
            self._resizer.enqueue(size)
            self._session.enqueue()  # the first run with new shapes does work that cannot be recorded
            self._stream.wait()
            self._size = size
        self._count = len(pictures)
        return borrowed

    def _run(self, stages: Tuple[str, ...]) -> None:
        if self.records and stages not in self._graphs:
            self._record(stages)
        graph = self._graphs.get(stages)
        if graph:
            self._stream.replay(graph)
        else:
            self._enqueue(stages)

    def _record(self, stages: Tuple[str, ...]) -> None:
        graph = self._stream.capture(lambda: self._enqueue(stages))
        if graph:
            self._graphs[stages] = graph
            return
        self.records = False
        note("This engine cannot be recorded as a CUDA graph, so its layers are launched one by one.")
        # TensorRT may have its own copy of CUDA's runtime library, whose last error only a run can clear.
        with contextlib.suppress(Refused, RuntimeError):
            self._session.enqueue()

    def _enqueue(self, stages: Tuple[str, ...]) -> None:
        if "network" in stages:
            self._session.enqueue()
        if "nms" in stages:
            self._nms.enqueue(self._size)

    def _output_stage(self, selection: Selection, decoder: Optional[Decoder]) -> Tuple[Results, Any]:
        module, manifest, variant, session = self._module, self._manifest, self._variant, self._session
        assert manifest.input and manifest.classes
        names = {tensor.role: tensor.name for tensor in variant.outputs}
        at = {role: 0 if decoder and role == "scores" else session.address(name) for role, name in names.items()}
        own = needs_own_nms(manifest, variant, selection)
        capacity = selection.max_detections if own else session.shape(names["detection_scores"])[1]
        results = Results(self._resizer, manifest.input, manifest.classes, capacity, self.batch.max)
        if own:
            tables = {role: (at[role], (self.batch.max,) + session.shape(name)[1:]) for role, name in names.items()}
            layout, shape = manifest.extras, tables["scores"][1]
            rotated = at["extras"] if layout and layout.kind == ROTATED else None
            table = at["boxes"], at["scores"], shape
            selector = Selector(module, self._stream, results, selection, *table, rotated, decoder)
            if layout:
                results.extras = gpu_extras.stage_for(layout, module, self._stream, results.report, selector, tables)
            return results, results.extras or selector
        job = kernels.CollectJob(
            report=results.report,
            counts=at["count"],
            boxes=at["detection_boxes"],
            scores=at["detection_scores"],
            columns=at["detection_classes"],
            count_type=kernels.NUMBER_TYPES.index(session.ports[names["count"]].dtype.name),
            column_type=kernels.NUMBER_TYPES.index(session.ports[names["detection_classes"]].dtype.name),
            classes=len(manifest.classes.ids),
            max_per_class=selection.max_per_class,
            score_threshold=selection.score_threshold,
        )
        return results, Collector(module, self._stream, job)
