"""The runtime's two NMS kernels alone, on 25,200 boxes and 80 classes, from empty pictures to crowded ones.

python benchmarks/nms_kernel.py [OLD.pyz]

With another release's trtfit.pyz, its kernels are timed too.
"""

import os
import subprocess
import sys

import numpy as np

from trtfit.board.device import cuda
from trtfit.board.runtime import kernels
from trtfit.board.runtime.gpu_nms import Results, Selector
from trtfit.board.runtime.gpu_resize import Resizer
from trtfit.core.spec import Classes, InputSpec, Selection

BOXES, CLASSES, REPEATS = 25200, 80, 20
SPEC, SELECTION = InputSpec(640, 640), Selection(0.25, 0.45, 300, 300)
SCENES = ((0, 0), (5, 10), (30, 10), (100, 2), (100, 20), (300, 80))  # objects, and the candidates for each


def scene(objects, each):
    random = np.random.RandomState(0)
    boxes, scores = np.zeros((BOXES, 4), np.float32), np.zeros((BOXES, CLASSES), np.float32)
    rows, owners = random.permutation(BOXES)[: objects * each], np.arange(objects).repeat(each)
    corners = np.column_stack(np.divmod(owners, 20)) / 20 + random.uniform(0, 0.002, (len(rows), 2))
    boxes[rows] = np.hstack([corners, corners + 0.04])
    scores[rows, owners % 4] = random.uniform(0.3, 1, len(rows))
    return boxes, scores


def measure(module, boxes, scores):
    """The detections, and the median microseconds."""
    stream, memory = cuda.Stream(), [cuda.DeviceMemory(array.nbytes) for array in (boxes, scores)]
    for block, array in zip(memory, (boxes, scores)):
        stream.upload(block.address, array)
    resizer = Resizer(module, stream, SPEC, 0, 1)
    resizer.take([np.zeros((640, 640, 3), np.uint8)], 1)
    results = Results(resizer, SPEC, Classes(tuple(range(CLASSES)), ("",) * CLASSES), SELECTION.max_detections, 1)
    selector = Selector(module, stream, results, SELECTION, memory[0].address, memory[1].address, (1, *scores.shape))
    graph = stream.capture(lambda: [selector.enqueue(1) for _ in range(REPEATS)])
    start, end, seconds = cuda.Event(timed=True), cuda.Event(timed=True), []
    for _ in range(7):
        start.record(stream.handle)
        stream.replay(graph)
        end.record(stream.handle)
        stream.wait()
        seconds.append(end.seconds_since(start) / REPEATS)
    return len(results.read(0)), 1e6 * np.median(seconds)


def main():
    with cuda.Current():
        module = kernels.load(None)
        print("candidates  detections  microseconds")
        for objects, each in SCENES:
            print("{:10}{:12}{:14.1f}".format(objects * each, *measure(module, *scene(objects, each))))
    for other in sys.argv[1:]:
        print(other, flush=True)
        first = os.pathsep.join([other, os.environ.get("PYTHONPATH", "")])
        subprocess.run([sys.executable, __file__], env=dict(os.environ, PYTHONPATH=first), check=True)


if __name__ == "__main__":
    main()
