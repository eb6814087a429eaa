"""What every way of running a detector offers, and the plainest of them: NumPy around the network."""

import time
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np

from ...core.bundle.graph_outputs import Tensors, by_role, carried_by_graph, chosen_by_graph
from ...core.bundle.manifest import Batch, Manifest, Variant
from ...core.results import Arrays, to_arrays, with_something_shown
from ...core.spec import Detection, Selection
from ...core.steps.extras import rotated_of
from ...core.steps.gathering import gather, to_detections
from ...core.steps.preprocess import prepare
from ...core.steps.selecting import select
from .frames import host_frame

Network = Callable[[Tensors], Tensors]


class Pipeline:
    """Runs one batch at a time, in two steps, so that a caller can do other work in between."""

    batch: Batch
    records = False  # its work is replayed from CUDA graphs

    def start(self, pictures: Sequence[Any], detach: bool = False) -> None:
        """Takes up to `batch.max` pictures. With `detach`, the caller may overwrite them once this returns."""
        raise NotImplementedError

    def finish(self) -> List[List[Detection]]:
        """Detections whose mask is empty are still among these, since they have suppressed others."""
        raise NotImplementedError

    def finish_arrays(self) -> List[Arrays]:
        """In place of `finish`, and without those."""
        raise NotImplementedError

    def select_by(self, selection: Selection) -> None:
        """From the next `start` on."""
        raise NotImplementedError

    def time_stages(self, pictures: Sequence[Any]) -> Dict[str, float]:
        """Runs the pictures stage by stage, and gives each stage's seconds."""
        raise NotImplementedError

    def frame_buffer(self, width: int, height: int, channels: int = 3) -> np.ndarray:
        return np.zeros((height, width, channels), np.uint8)

    def pinned(self, pixels: np.ndarray) -> np.ndarray:
        """The same memory as a frame buffer, where that can be had. It must be contiguous, and have its own pages."""
        return pixels

    def twin(self) -> Optional["Pipeline"]:
        """Another pipeline that can run while this one does, where that gains anything."""
        return None

    def tensors(self) -> Tensors:
        """For the proof: by role, what the network took and gave in the last run."""
        raise NotImplementedError

    def choose_again(self, outputs: Tensors, selection: Selection) -> List[List[Detection]]:
        """For the proof: the detections of the last run, a full batch, had the network given these tensors."""
        raise NotImplementedError


class HostPipeline(Pipeline):
    def __init__(self, network: Network, manifest: Manifest, variant: Variant, selection: Selection) -> None:
        assert manifest.input and manifest.classes
        self.batch = variant.batch
        self._network, self._variant, self._selection = network, variant, selection
        self._spec, self._classes = manifest.input, manifest.classes
        self._manifest = manifest
        self._sizes: List[Tuple[int, int]] = []
        self._tensors: Tensors = {}
        self._found: List[List[Detection]] = []
        self._seconds: Dict[str, float] = {}

    def start(self, pictures: Sequence[Any], detach: bool = False) -> None:
        started = time.perf_counter()
        frames = [host_frame(picture) for picture in pictures]
        planes = [prepare(self._spec, frame) for frame in frames]
        planes += planes[-1:] * (self.batch.min - len(planes))
        prepared = time.perf_counter()
        batch = np.stack(planes)
        outputs = by_role(self._variant, self._network({self._variant.inputs[0].name: batch}))
        inferred = time.perf_counter()
        self._sizes = [(frame.shape[1], frame.shape[0]) for frame in frames]
        self._tensors = dict(outputs, picture=batch)
        self._found = self.choose_again(outputs, self._selection)
        self._seconds = {
            "resize": prepared - started,
            "network": inferred - prepared,
            "nms": time.perf_counter() - inferred,
        }

    def finish(self) -> List[List[Detection]]:
        return self._found

    def finish_arrays(self) -> List[Arrays]:
        pairs = zip(self._found, self._sizes)
        return [to_arrays(with_something_shown(found), self._manifest.extras, size[::-1]) for found, size in pairs]

    def select_by(self, selection: Selection) -> None:
        self._selection = selection

    def time_stages(self, pictures: Sequence[Any]) -> Dict[str, float]:
        self.start(pictures)
        return self._seconds

    def tensors(self) -> Tensors:
        return self._tensors

    def choose_again(self, outputs: Tensors, selection: Selection) -> List[List[Detection]]:
        return [self._detections(outputs, item, selection) for item in range(len(self._sizes))]

    def _detections(self, outputs: Tensors, item: int, selection: Selection) -> List[Detection]:
        (width, height), carried = self._sizes[item], carried_by_graph(outputs, item, self._manifest.extras)
        if needs_own_nms(self._manifest, self._variant, selection):
            boxes, scores = outputs["boxes"][item], outputs["scores"][item]
            picks = select(boxes, scores, selection, rotated_of(carried))
            chosen, carried = gather(boxes, scores, picks), carried and carried.of(picks.rows)
        else:
            chosen = chosen_by_graph(outputs, item, selection)
        return to_detections(chosen, self._spec, self._classes, width, height, carried)


def needs_own_nms(manifest: Manifest, variant: Variant, selection: Selection) -> bool:
    """A graph's NMS cannot go below the threshold that is built into it, but the scores before it still come out."""
    assert manifest.selection
    return variant.nms == "none" or selection.score_threshold < manifest.selection.score_threshold
