"""Latency of two bundles of one model, each run by its own trtfit.pyz: to see whether a change has cost any speed.

    python benchmarks/compare_bundles.py OLD NEW PICTURE [--precision fp16]

Build both first, with one $TRTFIT_CACHE, so that their networks get the same kernels. Runs on Python 3.6.
"""

import argparse
import multiprocessing
import os
import sys
import time

import numpy as np
from PIL import Image

PROCESSES = 3  # for each bundle: where its memory happens to lie moves a process's time by a percent or two
ROUNDS, CALLS = 20, 100
KINDS = ("frame buffer", "array")


def serve(pipe, bundle, picture, precision):
    sys.path.insert(0, os.path.join(bundle, "trtfit.pyz"))
    import trtfit

    detector = trtfit.load(bundle, backend="tensorrt", precision=precision)
    array, buffer = np.array(Image.open(picture).convert("RGB").resize((1280, 720))), detector.frame_buffer(1280, 720)
    buffer[:] = array
    pipe.send(len(detector(array)))
    for kind in iter(pipe.recv, None):
        frame, seconds = dict(zip(KINDS, (buffer, array)))[kind], []
        for _ in range(CALLS):
            started = time.perf_counter()
            detector(frame)
            seconds.append(time.perf_counter() - started)
        pipe.send(np.median(seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundles", nargs=2)
    parser.add_argument("picture")
    parser.add_argument("--precision", default="fp16")
    args = parser.parse_args()
    spawner, pipes = multiprocessing.get_context("spawn"), []
    for bundle in args.bundles * PROCESSES:
        near, far = spawner.Pipe()
        spawner.Process(target=serve, args=(far, bundle, args.picture, args.precision), daemon=True).start()
        far.close()
        pipes.append(near)
    print("detections:", [pipe.recv() for pipe in pipes][:2])
    for kind in KINDS:
        rounds = [[pipe.send(kind) or pipe.recv() for pipe in pipes] for _ in range(ROUNDS)]  # in turn, never at once
        medians = 1000 * np.median(rounds, axis=0).reshape(PROCESSES, 2)
        old, new = np.median(medians, axis=0)
        print(f"{kind}: {old:.4f} ms, then {new:.4f} ms: {new / old:.3f} times")
        print("  each process:", medians.T.round(4).tolist())
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
