"""What the copying threads save on a call with an ordinary 1280x720 array, back to back and at a camera's pace.

python benchmarks/frame_copy.py BUNDLE [PRECISION]
"""

import itertools
import sys
import time

import numpy as np

from trtfit.board.api import load
from trtfit.board.runtime import copying


def median_ms(detector, frames, calls, pause):
    seconds = []
    for frame in itertools.islice(itertools.cycle(frames), calls):
        if pause:
            time.sleep(pause)
        started = time.perf_counter()
        detector(frame)
        seconds.append(time.perf_counter() - started)
    return 1000 * np.median(seconds)


def main(bundle, precision="fp16"):
    detector, threads = load(bundle, backend="tensorrt", precision=precision), copying.helpers
    arrays = list(np.random.RandomState(0).randint(0, 256, (5, 720, 1280, 3), np.uint8))
    ways = [("an array, one thread", arrays, lambda: None), ("an array", arrays, threads)]
    ways.append(("a frame buffer", [detector.frame_buffer(1280, 720)], threads))
    print("| from | back to back, ms | 30 frames a second, ms |\n| --- | --- | --- |")
    for name, frames, helpers in ways:
        copying.helpers = helpers
        times = median_ms(detector, frames, 300, 0), median_ms(detector, frames, 30, 1 / 30)
        print("| {} | {:.3f} | {:.3f} |".format(name, *times))


if __name__ == "__main__":
    main(*sys.argv[1:])
