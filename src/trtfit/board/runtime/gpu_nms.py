"""The output stage on the GPU: its kernels write finished detections straight into host memory."""

import ctypes
import math
import struct
from itertools import compress, repeat, starmap
from typing import Any, List, Optional, Tuple

import numpy as np

from ...core.results import Arrays, DetectionWithExtras, attach, with_extras
from ...core.spec import Classes, Detection, InputSpec, Selection
from ..device import cuda
from . import kernels
from .gpu_decode import Decoder
from .gpu_resize import Resizer

_BOX = struct.Struct("4f8x")  # of a Found
_WORDS, _SCORE, _COLUMN = 6, 4, 5  # a Found's size, and its other fields' places, in words of four bytes
_KIND, _KIND_WITH_EXTRAS = repeat(Detection), repeat(DetectionWithExtras)


class Results:
    """Room for each picture's detections."""

    extras: Any = None  # the stage that gathers them, from `gpu_extras`

    def __init__(self, resizer: Resizer, spec: InputSpec, classes: Classes, capacity: int, batch: int) -> None:
        self._id_of, self._name_of = list(classes.ids).__getitem__, list(classes.names).__getitem__
        self._ids, self._names = np.array(classes.ids, np.int64), np.array(classes.names, str)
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
        if self.extras is None:
            return list(starmap(tuple.__new__, zip(_KIND, compress(fields, scores))))
        detections = list(starmap(tuple.__new__, zip(_KIND_WITH_EXTRAS, fields)))
        attach(detections, self.extras.layout.kind, self.extras.read(item, len(scores)))
        return list(compress(detections, scores))

    def read_arrays(self, item: int) -> Arrays:
        """Without the detections whose mask is empty."""
        start = item * self._item_words
        count = max(min(self._integers[start], self.report.capacity), 0)
        found = np.array(self._integers[start + _WORDS : start + _WORDS * (count + 1)], np.int32).reshape(-1, _WORDS)
        extras, size, wanted = None, (0, 0), found[:, _SCORE] != 0
        if self.extras:
            extras, size, wanted = self.extras.read_some(item, wanted)
        numbers, columns = found[wanted].view(np.float32), found[wanted, _COLUMN]
        arrays = Arrays(numbers[:, :4].copy(), numbers[:, _SCORE].copy(), self._ids[columns], self._names[columns])
        return with_extras(arrays, self.extras and self.extras.layout, extras, size)


class Selector:
    """The runtime's own NMS, on `boxes` [batch, box_count, 4] and `scores` [batch, box_count, classes].

    It leaves each detection's row and column in `picks`, as int32 [batch, capacity, 2]. Where `rotated` boxes
    [batch, box_count, 5] decide what is suppressed, a later kernel must set `spent_counts` to zero. A `decoder` finds
    the candidates without `scores`, and writes their `boxes`.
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
        rotated: Optional[int] = None,
        decoder: Optional[Decoder] = None,
    ) -> None:
        batch, box_count, classes = scores_shape
        self._module, self._stream = module, stream
        self._find, self._suppress = module.kernel("find_candidates"), module.kernel("suppress")
        self._blocks = math.ceil(box_count * classes / kernels.SCORES_PER_BLOCK)
        key_capacity = box_count * (1 if selection.best_class_only else classes)
        self._scratch = [cuda.DeviceMemory(batch * size) for size in (8 * key_capacity, 4)]
        keys, key_counts = (memory.address for memory in self._scratch)
        self.picks = cuda.DeviceMemory(8 * batch * results.report.capacity)
        self._kept = cuda.DeviceMemory(kernels.CANDIDATE_BYTES * batch * results.report.capacity)
        stream.upload(key_counts, np.zeros(batch, np.uint32))
        self._job = kernels.SelectJob(
            report=results.report,
            boxes=boxes,
            scores=scores,
            keys=keys,
            key_counts=key_counts,
            picks=self.picks.address,
            kept=self._kept.address,
            box_count=box_count,
            classes=classes,
            key_capacity=key_capacity,
            max_per_class=selection.max_per_class,
            best_class_only=selection.best_class_only,
            class_agnostic=selection.class_agnostic,
            score_threshold=selection.score_threshold,
            iou_threshold=math.inf if selection.iou_threshold is None else selection.iou_threshold,
            max_candidates=selection.max_candidates,
            level_count=len(selection.levels),
            levels=selection.levels,
        )
        self._decoding = decoder and (decoder, decoder.job(self._job))
        self._last_job, self._overlaps, self.spent_counts = self._job, None, None
        if rotated is not None and selection.iou_threshold is not None:
            self._drop, self.spent_counts = module.kernel("drop_overlapped"), key_counts
            self._overlaps, self._last_job = self._by_rotated_boxes(rotated, batch)

    def enqueue(self, batch: int) -> None:
        if self._decoding:
            decoder, job = self._decoding
            decoder.enqueue(job, batch)
        else:
            self._stream.launch(self._find, (self._blocks, batch, 1), kernels.THREADS, self._job)
        if self._overlaps is not None:
            self._stream.launch(self._drop, (kernels.OVERLAP_BLOCKS, batch, 1), kernels.THREADS, self._overlaps)
        self._stream.launch(self._suppress, (batch, 1, 1), kernels.SUPPRESS_THREADS, self._last_job)

    def _by_rotated_boxes(self, rotated: int, batch: int) -> Tuple[kernels.OverlapJob, kernels.SelectJob]:
        """A kernel of its own makes a second list, in which `suppress` finds nothing left to suppress."""
        job, last = self._job, kernels.SelectJob.from_buffer_copy(self._job)
        self._scratch += [cuda.DeviceMemory(memory.size) for memory in self._scratch]
        last.keys, last.key_counts = (memory.address for memory in self._scratch[2:])
        last.iou_threshold = math.inf
        self._stream.upload(last.key_counts, np.zeros(batch, np.uint32))
        alike = "keys", "key_counts", "box_count", "classes", "key_capacity", "class_agnostic", "iou_threshold"
        fields = {name: getattr(job, name) for name in alike}
        return kernels.OverlapJob(rotated=rotated, clear_keys=last.keys, clear_counts=last.key_counts, **fields), last


class Collector:
    """Reports what the graph's own NMS chose."""

    def __init__(self, module: cuda.Module, stream: cuda.Stream, job: kernels.CollectJob) -> None:
        self._module, self._stream, self._job = module, stream, job
        self._collect = module.kernel("collect")

    def enqueue(self, batch: int) -> None:
        self._stream.launch(self._collect, (batch, 1, 1), kernels.THREADS, self._job)
