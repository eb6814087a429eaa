"""The output stage on the GPU: its kernels write finished detections straight into host memory."""

import math
import struct
from typing import List

import numpy as np

from .. import cuda
from ..spec import Classes, Detection, InputSpec, Selection
from . import kernels
from .gpu_resize import Resizer

_FOUND = struct.Struct("<5fi")
_COUNT = struct.Struct("<i")


class Results:
    """Room for each picture's detections."""

    def __init__(self, resizer: Resizer, spec: InputSpec, classes: Classes, capacity: int, batch: int) -> None:
        self._classes = classes
        self._item_bytes = (capacity + 1) * _FOUND.size
        self._memory = cuda.PinnedMemory(batch * self._item_bytes)
        self._bytes = np.asarray(self._memory).data
        self.report = kernels.Report(
            self._memory.address, resizer.geometries.address, resizer.geometry_bytes, spec.width, spec.height, capacity
        )

    def read(self, item: int) -> List[Detection]:
        start = item * self._item_bytes
        (count,) = _COUNT.unpack_from(self._bytes, start)
        start += _FOUND.size
        ids, names = self._classes
        new = tuple.__new__  # twice as fast as calling Detection
        return [
            new(Detection, ((x1, y1, x2, y2), score, ids[column], names[column]))
            for x1, y1, x2, y2, score, column in _FOUND.iter_unpack(self._bytes[start : start + count * _FOUND.size])
            if x2 > x1 and y2 > y1
        ]


class Selector:
    """The runtime's own NMS, on `boxes` [batch, box_count, 4] and `scores` [batch, box_count, classes]."""

    def __init__(
        self,
        module: cuda.Module,
        stream: cuda.Stream,
        results: Results,
        selection: Selection,
        boxes: int,
        scores: int,
        scores_shape: tuple,
    ) -> None:
        batch, box_count, classes = scores_shape
        self._module, self._stream = module, stream
        self._find, self._suppress = module.kernel("find_candidates"), module.kernel("suppress")
        self._blocks = math.ceil(box_count * classes / kernels.SCORES_PER_BLOCK)
        key_capacity = box_count * (1 if selection.best_class_only else classes)
        self._scratch = [cuda.DeviceMemory(batch * size) for size in (8 * key_capacity, 4)]
        keys, key_counts = (memory.address for memory in self._scratch)
        stream.upload(key_counts, np.zeros(batch, np.uint32))
        self._job = kernels.SelectJob(
            report=results.report,
            boxes=boxes,
            scores=scores,
            keys=keys,
            key_counts=key_counts,
            box_count=box_count,
            classes=classes,
            key_capacity=key_capacity,
            max_per_class=selection.max_per_class,
            best_class_only=selection.best_class_only,
            class_agnostic=selection.class_agnostic,
            score_threshold=selection.score_threshold,
            iou_threshold=math.inf if selection.iou_threshold is None else selection.iou_threshold,
        )

    def enqueue(self, batch: int) -> None:
        self._stream.launch(self._find, (self._blocks, batch, 1), kernels.THREADS, self._job)
        self._stream.launch(self._suppress, (batch, 1, 1), kernels.THREADS, self._job)


class Collector:
    """Reports what the graph's own NMS chose."""

    def __init__(self, module: cuda.Module, stream: cuda.Stream, job: kernels.CollectJob) -> None:
        self._module, self._stream, self._job = module, stream, job
        self._collect = module.kernel("collect")

    def enqueue(self, batch: int) -> None:
        self._stream.launch(self._collect, (batch, 1, 1), kernels.THREADS, self._job)
