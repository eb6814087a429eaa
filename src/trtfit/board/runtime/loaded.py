"""The objects that `load` returns."""

import itertools
import numbers
import os
import threading
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, TypeVar, Union

import numpy as np

from ...core.bundle.graph_outputs import Tensors
from ...core.bundle.manifest import Manifest, Variant
from ...core.errors import BadInput
from ...core.pictures import MAX_PIXELS
from ...core.results import Arrays
from ...core.spec import Detection, Selection
from . import wishes
from .frames import snapshot
from .pipeline import Network, Pipeline

_Self = TypeVar("_Self", bound="_Loaded")


class _Loaded:
    def __init__(self, backend: str, precision: str) -> None:
        self.backend = backend
        self.precision = precision
        self._lock = threading.Lock()

    def close(self) -> None:
        """Frees the model's memory now, and not only with its last reference."""
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


class LoadedDetector(_Loaded):
    """Call it with a picture to get its detections, best first. Threads may share it; their calls take turns.

    A picture is a path, a Pillow image, or an RGB uint8 array [height, width, 3] in host or GPU memory. Views are
    read as they lie, so `frame[..., ::-1]` passes OpenCV's BGR at no cost.

    Each call may give its own `threshold`, and the `classes` to report, as labels or class ids.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        backend: str,
        precision: str,
        manifest: Optional[Manifest] = None,
        selection: Optional[Selection] = None,
    ) -> None:
        """Without the last two, it gives just what the pipeline does."""
        super().__init__(backend, precision)
        self._classes = manifest.classes if manifest else None
        self._usual = wishes.usual(manifest, selection) if manifest and selection else wishes.Wishes()
        self._selections: dict = {}  # by pipeline, the last that it was told
        self._pipeline: Optional[Pipeline] = pipeline
        self._twin: Optional[Pipeline] = None
        self._owed: dict = {}  # by pipeline, the list in which a stream expects that pipeline's running batch

    def __call__(self, picture: Any, *, threshold: Optional[float] = None, classes: Any = None) -> List[Detection]:
        wanted = self._usual if threshold is None and classes is None else self._wishes(threshold, classes)
        with self._lock:
            pipeline = self._ready(self._pipeline, wanted)
            pipeline.start((picture,))
            return wanted.applied(pipeline.finish()[0])

    def arrays(self, picture: Any, *, threshold: Optional[float] = None, classes: Any = None) -> Arrays:
        """The same detections as NumPy arrays, with no object for each."""
        wanted = self._wishes(threshold, classes)
        with self._lock:
            pipeline = self._ready(self._pipeline, wanted)
            pipeline.start((picture,))
            return wanted.applied_to_arrays(pipeline.finish_arrays()[0])

    def batch(
        self, pictures: Iterable[Any], *, threshold: Optional[float] = None, classes: Any = None
    ) -> List[List[Detection]]:
        """Each picture's detections. The pictures may differ in size, and outnumber the engine's batch."""
        wanted = self._wishes(threshold, classes)
        found: List[List[Detection]] = []
        for group in _groups(pictures, _open(self._pipeline).batch.max):
            with self._lock:
                pipeline = self._ready(self._pipeline, wanted)
                pipeline.start(group)
                found += map(wanted.applied, pipeline.finish())
        return found

    def stream(
        self, pictures: Iterable[Any], *, threshold: Optional[float] = None, classes: Any = None
    ) -> Iterator[List[Detection]]:
        """Yields each picture's detections in order, while the GPU already works on the next ones.

        The source may overwrite a picture as soon as it is asked for another; but pictures in GPU memory must last
        until their batch is full.
        """
        wanted = self._wishes(threshold, classes)
        with self._lock:
            first = self._ready(self._pipeline, self._usual) if self._selections else _open(self._pipeline)
            self._twin = self._twin or first.twin()
            pipelines = [first, self._twin] if self._twin else [first]
        running: list = []
        groups = _groups(pictures, first.batch.opt, keep=first.batch.opt > 1)
        try:
            for pipeline, group in zip(itertools.cycle(pipelines), groups):
                with self._lock:
                    self._ready(self._pipeline and pipeline, wanted).start(group, detach=True)
                    running.append((pipeline, self._owed.setdefault(pipeline, [])))
                if len(running) == len(pipelines):
                    yield from map(wanted.applied, self._collect(*running.pop(0)))
        except Exception:  # a bad picture must not cost the answers to those before it
            for earlier in running:
                yield from map(wanted.applied, self._collect(*earlier))
            raise
        for earlier in running:
            yield from map(wanted.applied, self._collect(*earlier))

    def frame_buffer(self, width: int, height: int, channels: int = 3) -> np.ndarray:
        """A new uint8 array [height, width, channels] that the GPU reads in place. Fill it, and pass it or a view."""
        if channels not in (1, 3, 4):
            raise BadInput("a frame buffer has 1, 3 or 4 channels, not {!r}.".format(channels))
        whole = all(isinstance(side, numbers.Real) and side % 1 == 0 for side in (width, height))  # OpenCV's are floats
        if not whole or width < 1 or height < 1 or width * height > MAX_PIXELS:
            raise BadInput("a frame buffer holds from 1 to 80 million pixels, not {!r}x{!r}.".format(width, height))
        return _open(self._pipeline).frame_buffer(int(width), int(height), int(channels))

    def close(self) -> None:
        with self._lock:
            for pipeline in list(self._owed):
                self._idle(pipeline)
            self._pipeline = self._twin = None
            self._selections.clear()

    def _pinned(self, pixels: np.ndarray) -> np.ndarray:
        return _open(self._pipeline).pinned(pixels)

    def _time_stages(self, picture: Any) -> Dict[str, float]:
        with self._lock:
            return self._ready(self._pipeline, self._usual).time_stages((picture,))

    def _wishes(self, threshold: Optional[float], classes: Any) -> wishes.Wishes:
        return wishes.changed(self._usual, self._classes, threshold, classes) if self._classes else self._usual

    def _ready(self, pipeline: Optional[Pipeline], wanted: wishes.Wishes) -> Pipeline:
        pipeline = self._idle(pipeline)
        if wanted.selection and wanted.selection is not self._selections.get(pipeline, self._usual.selection):
            pipeline.select_by(wanted.selection)
            self._selections[pipeline] = wanted.selection
        return pipeline

    def _idle(self, pipeline: Optional[Pipeline]) -> Pipeline:
        """The pipeline, once any batch that a stream left running in it has been handed to that stream."""
        if pipeline is None or self._owed:
            pipeline = _open(pipeline)
            if pipeline in self._owed:
                self._owed.pop(pipeline).extend(pipeline.finish())
        return pipeline

    def _collect(self, pipeline: Pipeline, found: List[List[Detection]]) -> List[List[Detection]]:
        with self._lock:
            if self._owed.get(pipeline) is found:
                self._idle(pipeline)
        return found


class LoadedNetwork(_Loaded):
    """A model that is no known detector. Call it with its input tensors by name, to get its outputs by name."""

    def __init__(self, network: Network, variant: Variant, backend: str, precision: str) -> None:
        super().__init__(backend, precision)
        self._network: Optional[Network] = network
        self._variant, self._batch = variant, variant.batch

    def __call__(self, inputs: Union[Mapping[str, np.ndarray], np.ndarray]) -> Tensors:
        tensors = self._checked(inputs)
        batched = [tensor.name for tensor in self._variant.inputs if -1 in tensor.shape[:1]]
        count = len(tensors[batched[0]]) if batched else 0
        with self._lock:
            network = _open(self._network)
            if count <= self._batch.max:
                return network(tensors)
            parts = [
                network(dict(tensors, **{name: tensors[name][first : first + self._batch.max] for name in batched}))
                for first in range(0, count, self._batch.max)
            ]
        return {
            tensor.name: np.concatenate([part[tensor.name] for part in (parts if -1 in tensor.shape else parts[:1])])
            for tensor in self._variant.outputs
        }

    def close(self) -> None:
        self._network = None

    def _checked(self, inputs: Any) -> Tensors:
        expected = self._variant.inputs
        if isinstance(inputs, np.ndarray) and len(expected) == 1:
            inputs = {expected[0].name: inputs}
        if isinstance(inputs, Mapping) and set(inputs) == {tensor.name for tensor in expected}:
            arrays = [np.asarray(inputs[tensor.name], tensor.dtype) for tensor in expected]
            if all(
                array.ndim == len(tensor.shape)
                and all(size == wanted or (wanted == -1 and size) for size, wanted in zip(array.shape, tensor.shape))
                for array, tensor in zip(arrays, expected)
            ):
                return {tensor.name: array for array, tensor in zip(arrays, expected)}
        listed = ", ".join("{!r}: {} {}".format(tensor.name, tensor.dtype, list(tensor.shape)) for tensor in expected)
        raise BadInput("this model is no known detector, so it takes its own tensors: {{{}}}.".format(listed))


def _open(part: Any) -> Any:
    if part is None:
        raise BadInput("this model has been closed. Load it again.")
    return part


def _groups(pictures: Iterable[Any], size: int, keep: bool = False) -> Iterator[List[Any]]:
    _check_several(pictures)
    group: List[Any] = []
    try:
        for picture in pictures:
            group.append(snapshot(picture) if keep else picture)
            if len(group) == size:
                yield group
                group = []
    except Exception:  # the pictures before the source failed still get their answers
        if group:
            yield group
        raise
    if group:
        yield group


def _check_several(pictures: Any) -> None:
    """One picture can be iterated over too, and each of its rows would pass for a picture."""
    shape = tuple(getattr(pictures, "shape", ()))
    if len(shape) == 2 or (len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] == 3)):
        what = "one array of shape {}".format(list(shape))
    elif isinstance(pictures, (str, bytes, os.PathLike)):
        what = "one path"
    elif not (hasattr(pictures, "__iter__") or hasattr(pictures, "__getitem__")):
        what = "one {}".format(type(pictures).__name__)
    else:
        return
    raise BadInput("expected several pictures, not {}. Pass a list, or call the detector itself.".format(what))
