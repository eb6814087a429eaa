"""What masks, keypoints and rotated boxes cost: from a 1280x720 frame to 20 objects, beside the network alone.

    python benchmarks/extras.py BUNDLE PICTURE [--precision fp16]

The network alone is the fused engine where there is one, which ends at the last convolutions. Both peers have the
ordinary engine, with NumPy and OpenCV around it. As in pipeline.py, one calls it through Polygraphy's runner, and the
other through pinned buffers of its own. Runs on Python 3.6.
"""

import argparse
import collections
import time

import cv2
import numpy as np
from polygraphy.backend.trt import EngineFromBytes, TrtRunner

from trtfit.board.api import build, load
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Engine
from trtfit.board.runtime.session import Session
from trtfit.core.bundle import open_bundle
from trtfit.core.pictures import read_picture
from trtfit.core.spec import KEYPOINTS, ROTATED
from trtfit.core.steps.preprocess import place, steps, to_picture
from trtfit.core.steps.selecting import iou

WIDTH, HEIGHT, OBJECTS = 1280, 720, 20
ROUNDS, CALLS = 7, 20


class WithOpenCV:
    def __init__(self, plan, manifest, threshold):
        self.session, self.manifest, self.threshold = Session(Engine(plan)), manifest, threshold
        self.session({"picture": np.zeros(manifest.variants[0].inputs[0].shape, np.float32)})
        shapes = {name: self.session.shape(name) for name in self.session.ports}
        self.pinned = {
            name: np.asarray(cuda.PinnedMemory(4 * int(np.prod(shape)))).view(np.float32).reshape(shape)
            for name, shape in shapes.items()
        }
        self.outputs = [tensor.name for tensor in manifest.variants[0].outputs]

    def __call__(self, frame):
        spec, selection, kind = self.manifest.input, self.manifest.selection, self.manifest.extras.kind
        left, top, width, height = place(spec, WIDTH, HEIGHT)
        border = top, spec.height - top - height, left, spec.width - left - width
        padded = cv2.copyMakeBorder(cv2.resize(frame, (width, height)), *border, cv2.BORDER_CONSTANT, value=spec.fill)
        boxes, scores, extras, *prototypes = self.infer(cv2.dnn.blobFromImage(padded))
        rows = np.flatnonzero(scores.max(axis=1) > self.threshold)
        best, apart = scores[rows].max(axis=1).tolist(), 4096.0 * scores[rows].argmax(axis=1)[:, None]
        if kind == ROTATED:
            turned = [
                (tuple(box[:2] + far), tuple(box[2:4]), np.degrees(box[4]))
                for box, far in zip(extras[rows].astype(float), apart)
            ]
            kept = cv2.dnn.NMSBoxesRotated(turned, best, self.threshold, selection.iou_threshold)
        else:
            sized = np.hstack([boxes[rows, :2] + apart, boxes[rows, 2:] - boxes[rows, :2]])
            kept = cv2.dnn.NMSBoxes(sized.tolist(), best, self.threshold, selection.iou_threshold)
        rows, step = rows[np.ravel(kept).astype(int)], steps(spec, WIDTH, HEIGHT)
        pixels = to_picture(spec, boxes[rows], WIDTH, HEIGHT)
        if kind == ROTATED:
            found = (extras[rows] - [left, top, 0, 0, 0]) * (step * 2 + (1,))
        elif kind == KEYPOINTS:
            found = extras[rows].reshape(len(rows), -1, self.manifest.extras.point_size)
            found[..., :2] = (found[..., :2] * [spec.width, spec.height] - [left, top]) * step
        else:
            found = self.masks(extras[rows], prototypes[0], pixels, (left, top), step)
        return list(zip(pixels.tolist(), found))

    def infer(self, planes):
        session, pinned = self.session, self.pinned
        pinned["picture"][:] = planes
        session.stream.upload(session.address("picture"), pinned["picture"])
        session.enqueue()
        for name in self.outputs:
            session.stream.copy(pinned[name].ctypes.data, session.address(name), pinned[name].nbytes)
        session.stream.wait()
        return [pinned[name][0] for name in self.outputs]

    def masks(self, weights, prototypes, boxes, start, step):
        """Each is resized only inside its box, as trtfit's are."""
        maps = weights.dot(prototypes.reshape(len(prototypes), -1)).reshape((-1,) + prototypes.shape[1:])
        ratio = prototypes.shape[2] / self.manifest.input.width
        found = []
        for logits, box in zip(maps, np.ceil(boxes).astype(int)):
            shift = ((box[:2] + 0.5) / step + start) * ratio - 0.5
            matrix = np.array([[ratio / step[0], 0, shift[0]], [0, ratio / step[1], shift[1]]])
            size = tuple(np.maximum(box[2:] - box[:2], 1).tolist())
            found.append(cv2.warpAffine(logits, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP) > 0)
        return found


class WithPolygraphy(WithOpenCV):
    def __init__(self, plan, manifest, threshold):
        super().__init__(plan, manifest, threshold)
        self.runner = TrtRunner(EngineFromBytes(plan))
        self.runner.activate()

    def infer(self, planes):
        outputs = self.runner.infer({"picture": planes}, check_inputs=False)
        return [outputs[name][0] for name in self.outputs]


def alone(session):
    graph = session.stream.capture(session.enqueue)
    return lambda: (session.stream.replay(graph), session.stream.wait())


def matches(found, theirs):
    return sum(any(iou(np.array(box), np.array(one.box)) > 0.9 for one in found) for box, _ in theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("picture")
    parser.add_argument("--precision", default="fp16")
    args = parser.parse_args()
    manifest, plan = open_bundle(args.bundle).manifest, build(args.bundle, precision=args.precision).read_bytes()
    frame = cv2.resize(read_picture(args.picture), (WIDTH, HEIGHT))
    scores = [one.score for one in load(args.bundle, backend="tensorrt", precision=args.precision, threshold=0)(frame)]
    threshold = float(np.mean(scores[OBJECTS - 1 : OBJECTS + 1]))
    detector = load(args.bundle, backend="tensorrt", precision=args.precision, threshold=threshold)
    buffer = detector.frame_buffer(WIDTH, HEIGHT)
    buffer[:] = frame
    with cuda.Current():
        usual, tuned = (kind(plan, manifest, threshold) for kind in (WithPolygraphy, WithOpenCV))
        found, others = detector(buffer), [usual(frame), tuned(frame)]
        calls = {
            "the network alone": alone(detector._pipeline._session),
            "the ordinary engine alone": alone(tuned.session),
            "trtfit, frame buffer": lambda: detector(buffer),
            "OpenCV + Polygraphy": lambda: usual(frame),
            "OpenCV + pinned buffers": lambda: tuned(frame),
        }
        print(
            "objects: {}; of the peers' {} and {}, {} and {} are among them".format(
                len(found), *map(len, others), *(matches(found, theirs) for theirs in others)
            )
        )
        seconds = collections.defaultdict(list)
        for name in list(calls) * ROUNDS:
            for _ in range(CALLS):
                started = time.perf_counter()
                calls[name]()
                seconds[name].append(time.perf_counter() - started)
    floor, _, own, *theirs = medians = [1000 * np.median(seconds[name]) for name in calls]
    print(", ".join("{} {:.3f} ms".format(*pair) for pair in zip(calls, medians)))
    print(
        "{:.2f} times the network alone; {:.1f} and {:.1f} times as fast as the peers".format(
            own / floor, *np.divide(theirs, own)
        )
    )
    print({stage: round(1000 * time, 3) for stage, time in detector._time_stages(buffer).items()})


if __name__ == "__main__":
    main()
