"""Whether memory stays flat over 100,000 frames of changing size and kind. Exits with 1 if it does not.

python benchmarks/pipeline_memory.py BUNDLE [FRAMES]
"""

import collections
import itertools
import sys

import numpy as np

from trtfit.board.api import load
from trtfit.board.device import cuda
from trtfit.core.bundle import PROBE, open_bundle
from trtfit.core.bundle.probe import load_probe

STEPS, SLACK_MB = 10, 2


def megabytes():
    """This process's on the host, and all that is in use on the GPU."""
    with open("/proc/self/status") as status:
        host = next(int(line.split()[1]) for line in status if line.startswith("VmRSS"))
    gpu = cuda.gpu()
    return host / 1024, (gpu.total_bytes - gpu.free_bytes) / 2**20


def main(bundle, frames=100000):
    detector, picture = load(bundle, backend="tensorrt"), load_probe(open_bundle(bundle).checked(PROBE)).picture
    buffer = detector.frame_buffer(picture.shape[1], picture.shape[0])
    buffer[:] = picture
    pictures = itertools.cycle([picture, buffer, picture[::2, ::2].copy(), buffer[..., ::-1]])
    half = int(frames) // STEPS // 2
    readings = []
    for step in range(STEPS):
        collections.deque(map(detector, itertools.islice(pictures, half)), 0)
        collections.deque(detector.stream(itertools.islice(pictures, half)), 0)
        readings.append(megabytes())
        print("{:7} frames: host {:.1f} MB, GPU {:.1f} MB".format(2 * half * (step + 1), *readings[-1]), flush=True)
    return int((np.subtract(readings[-1], readings[0]) > SLACK_MB).any())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
