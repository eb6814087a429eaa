"""The other ways from a BGR frame to detections. Each is a callable that gives (box, score, class id) triples."""

import cv2
import numpy as np

from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Engine
from trtfit.board.runtime.session import Session
from trtfit.core.steps.preprocess import place, to_picture


class Floor:
    """An engine alone, replayed as a CUDA graph on pictures that are on the GPU already."""

    def __init__(self, plan, planes):
        self.session = Session(Engine(plan))
        self.outputs = self.session({next(name for name, port in self.session.ports.items() if port.is_input): planes})
        self.graph = self.session.stream.capture(self.session.enqueue)

    def __call__(self, frame):
        self.session.stream.replay(self.graph)
        self.session.stream.wait()

    def stream(self, frames):
        for _ in frames:
            self.session.stream.replay(self.graph)
        self.session.stream.wait()
        return []

    def compute_seconds(self, runs):
        """What trtexec calls the GPU Compute Time: between two events, with the next run already queued."""
        stream, events = self.session.stream, [cuda.Event(timed=True) for _ in range(runs + 1)]
        for event in events:
            stream.replay(self.graph)
            event.record(stream.handle)
        stream.wait()
        return list(map(cuda.Event.seconds_since, events[1:], events))


class OnTheGpu:
    """A frame as a hardware decoder leaves it."""

    def __init__(self, frame):
        self._memory, stream = cuda.DeviceMemory(frame.nbytes), cuda.Stream()
        stream.upload(self._memory.address, frame)
        stream.wait()
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": frame.shape,
            "typestr": "|u1",
            "data": (self._memory.address, False),
            "stream": None,
        }


class WithOpenCV:
    """OpenCV before and after `infer`, which runs the very engine that trtfit runs."""

    def __init__(self, manifest):
        self.spec, self.selection, self.ids = manifest.input, manifest.selection, manifest.classes.ids

    def __call__(self, frame):
        spec, (height, width) = self.spec, frame.shape[:2]
        if spec.fit != "stretch":
            left, top, new_width, new_height = place(spec, width, height)
            border = top, spec.height - top - new_height, left, spec.width - left - new_width
            frame = cv2.resize(frame, (new_width, new_height))
            frame = cv2.copyMakeBorder(frame, *border, cv2.BORDER_CONSTANT, value=spec.fill[::-1])
        boxes, scores = self.infer(cv2.dnn.blobFromImage(frame, 1.0, (spec.width, spec.height), swapRB=True))

        selection = self.selection
        rows, columns = np.divmod(np.flatnonzero(scores.ravel() > selection.score_threshold), scores.shape[1])
        if selection.best_class_only:
            rows = np.unique(rows)
            columns = scores[rows].argmax(axis=1)
        boxes, scores = boxes[rows], scores[rows, columns]
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = cv2.dnn.NMSBoxesBatched(sized, scores, columns, selection.score_threshold, selection.iou_threshold)
        kept = np.array(kept, int)[: selection.max_detections]
        pixels = to_picture(spec, boxes[kept], width, height)
        return list(
            zip(pixels.tolist(), scores[kept].tolist(), [self.ids[column] for column in columns[kept]], strict=True)
        )


class WithPolygraphy(WithOpenCV):
    def __init__(self, plan, manifest):
        from polygraphy.backend.trt import EngineFromBytes, TrtRunner

        super().__init__(manifest)
        self.runner = TrtRunner(EngineFromBytes(plan))
        self.runner.activate()

    def infer(self, blob):
        outputs = self.runner.infer({"picture": blob}, check_inputs=False)
        return outputs["boxes"][0], outputs["scores"][0]


class WithPinnedBuffers(WithOpenCV):
    """Buffers allocated once, asynchronous copies, a bare asynchronous call and one wait."""

    def __init__(self, plan, manifest):
        super().__init__(manifest)
        self.session = Session(Engine(plan))
        self.session.set_shapes({})
        self.arrays, self.copies = {}, {}
        for name, port in self.session.ports.items():
            pinned = cuda.PinnedMemory(4 * int(np.prod(port.shape)))
            self.arrays[name] = np.asarray(pinned).view(np.float32).reshape(port.shape)
            ends = pinned.host_address, self.session.address(name)
            self.copies[name] = (*(ends[::-1] if port.is_input else ends), pinned.size)

    def infer(self, blob):
        stream = self.session.stream
        np.copyto(self.arrays["picture"], blob)
        stream.copy(*self.copies["picture"])
        self.session.enqueue()
        stream.copy(*self.copies["boxes"])
        stream.copy(*self.copies["scores"])
        stream.wait()
        return self.arrays["boxes"][0], self.arrays["scores"][0]


def with_trtutils(engine_path, manifest, preprocessor):
    from trtutils.impls.yolo import YOLO

    threshold = manifest.selection.score_threshold
    return YOLO(engine_path, input_range=(0, 255), preprocessor=preprocessor, conf_thres=threshold, warmup=True).end2end
