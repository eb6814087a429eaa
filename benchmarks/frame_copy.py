"""What the copy of an ordinary 1280x720 array costs.

python benchmarks/frame_copy.py                       the copy alone, for each format; it needs no GPU
python benchmarks/frame_copy.py BUNDLE [PRECISION]    whole calls, back to back and at a camera's pace
"""

import itertools
import sys
import time

import numpy as np

from trtfit.board.api import load
from trtfit.board.runtime import copying
from trtfit.board.runtime.frame_layout import layout_of
from trtfit.board.runtime.frames import host_frame


def formats():
    """Five frames of each, as they are passed."""
    random = np.random.RandomState(0)
    rgb, four, grey = (random.randint(0, 256, (5, 720, 1280, count), np.uint8) for count in (3, 4, 1))
    return {"RGB": list(rgb), "RGBA": list(four), "BGRx": list(four[..., 2::-1]), "grey": list(grey[..., 0])}


def copies_alone():
    room = np.zeros(720 * 1280 * 4, np.uint8)

    def as_a_view(frame):
        np.copyto(room[: 720 * 1280 * 3].reshape(720, 1280, 3), host_frame(frame))

    def as_it_lies(frame):
        pixels = layout_of(host_frame(frame)).pixels
        copying.copy_rows(pixels, None, room[: pixels.size].reshape(pixels.shape))

    print("| format | NumPy's copy of its RGB view, ms | trtfit's copy, ms |\n| --- | --- | --- |")
    for name, frames in formats().items():
        print(
            "| {} | {:.2f} | {:.2f} |".format(
                name, *(median_ms(way, frames, 100, 0) for way in (as_a_view, as_it_lies))
            )
        )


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
    frames_in = formats()
    arrays = frames_in.pop("RGB")
    ways = [("an array, one thread", arrays, lambda: None), ("an array", arrays, threads)]
    ways += [("an array of " + name, frames, threads) for name, frames in frames_in.items()]
    ways.append(("a frame buffer", [detector.frame_buffer(1280, 720)], threads))
    print("| from | back to back, ms | 30 frames a second, ms |\n| --- | --- | --- |")
    for name, frames, helpers in ways:
        copying.helpers = helpers
        times = median_ms(detector, frames, 300, 0), median_ms(detector, frames, 30, 1 / 30)
        print("| {} | {:.3f} | {:.3f} |".format(name, *times))


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        copies_alone()
