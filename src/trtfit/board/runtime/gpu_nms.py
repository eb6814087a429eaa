"""The output stage on the GPU: its kernels write finished detections straight into host memory."""

import ctypes
import math
import struct
from itertools import compress, repeat, starmap
from typing import List

import numpy as np

from ...core.spec import Classes, Detection, InputSpec, Selection
from ..device import cuda
from . import kernels
from .gpu_resize import Resizer

_BOX = struct.Struct("4f8x")  # of a Found
_WORDS, _SCORE, _COLUMN = 6, 4, 5  # a Found's size, and its other fields' places, in words of four bytes
_KIND = repeat(Detection)


class Results:
    """Room for each picture's detections."""

    def __init__(self, resizer: Resizer, spec: InputSpec, classes: Classes, capacity: int, batch: int) -> None:
        self._id_of, self._name_of = list(classes.ids).__getitem__, list(classes.names).__getitem__
        self._item_words = (capacity + 1) * _WORDS
        self._memory = cuda.PinnedMemory(4 * batch * self._item_words)
        self._integers = np.asarray(self._memory).view(np.int32).data
        self.report = kernels.Report(
            self._memory.address, resizer.geometries.address, resizer.geometry_bytes, spec.width, spec.height, capacity
        )

    def read(self, item: int) -> List[Detection]:
        """Neither a loop in Python nor calls of `Detection`: each doubles the time on a crowded picture.

        The detections are fetched in one piece, since a Nano's or a TX2's CPU does not cache pinned memory.
        """
        start = item * self._item_words
        size = 4 * _WORDS * min(self._integers[start], self.report.capacity)
        if size <= 0:
            return []
        found = memoryview(ctypes.string_at(self._memory.host_address + 4 * (start + _WORDS), size))
        scores = found.cast("f")[_SCORE::_WORDS].tolist()
        columns = found.cast("i")[_COLUMN::_WORDS].tolist()
        boxes = _BOX.iter_unpack(found)
        fields = zip(boxes, scores, map(self._id_of, columns), map(self._name_of, columns))
        return list(starmap(tuple.__new__, zip(_KIND, compress(fields, scores))))


class Selector:
    """The runtime's own NMS, on `boxes` [batch, box_count, 4] and `scores` [batch, box_count, classes].

    It leaves each detection's row and column in `picks`, as int32 [batch, capacity, 2].
    """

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
        self.picks = cuda.DeviceMemory(8 * batch * results.report.capacity)
        stream.upload(key_counts, np.zeros(batch, np.uint32))
        self._job = kernels.SelectJob(
            report=results.report,
            boxes=boxes,
            scores=scores,
            keys=keys,
            key_counts=key_counts,
            picks=self.picks.address,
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
