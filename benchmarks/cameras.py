"""Eight 720p sources through the loop of `trtfit run`, beside `stream()` from arrays, and beside decoding alone.

    python benchmarks/cameras.py BUNDLE PICTURE [--precision fp16] [--seconds 4]

The sources are eight names of one MPEG-4 file that pans over the picture. Files give frames as fast as they are taken,
and pass through the same decoder processes and shared memory as cameras do. Runs on Python 3.6.
"""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from trtfit.board.api import load
from trtfit.board.commands import run
from trtfit.board.device import machine
from trtfit.board.runtime import video
from trtfit.board.runtime.cameras import addresses
from trtfit.board.runtime.cameras.loop import Loop
from trtfit.board.runtime.cameras.source import Source
from trtfit.core import opencv
from trtfit.core.pictures import read_picture

WIDTH, HEIGHT, SOURCES = 1280, 720, 8
FRAMES, REPEATS = 24, 200


class Done(Exception):
    pass


class Stopwatch:
    """Counts frames from the moment when every source has given one, until the time is up or the first file ends."""

    def __init__(self, seconds):
        self.seconds, self.seen, self.frames = seconds, set(), 0

    def count(self, source, number=0):
        if len(self.seen) < SOURCES:
            self.seen.add(source)
            self.started, self.cpu_started = time.perf_counter(), own_cpu()
            self.busy_started = busy()
            return
        self.frames += 1
        took = time.perf_counter() - self.started
        if took >= self.seconds or number == FRAMES * REPEATS - 1:
            self.rate, self.microseconds = self.frames / took, 1e6 * (own_cpu() - self.cpu_started) / self.frames
            self.cores = (busy() - self.busy_started) / took
            raise Done


class NoDetector:
    def stream(self, pictures, classes):
        return ([] for _ in pictures)

    def _pinned(self, pixels):
        return pixels


def own_cpu():
    return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)


def busy():
    """CPU seconds of this process, with its copying threads, and of all others, which are the decoders."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    own = time.process_time()
    return np.array([own, (user + nice + system) / os.sysconf("SC_CLK_TCK") - own])


def write_sources(picture, folder):
    """A transport stream can be made longer by repeating its bytes."""
    cv2, first = opencv.module(), folder / "0.ts"
    wide = cv2.resize(np.ascontiguousarray(picture[..., ::-1]), (WIDTH + 2 * FRAMES, HEIGHT))
    writer = cv2.VideoWriter(str(first), cv2.VideoWriter_fourcc(*"mp4v"), 30, (WIDTH, HEIGHT))
    for step in range(FRAMES):
        writer.write(wide[:, 2 * step : 2 * step + WIDTH].copy())
    writer.release()
    arrays, data = [frame[..., ::-1] for frame in video.Reader(str(first))], first.read_bytes()
    first.write_bytes(data * REPEATS)
    paths = [str(folder / f"{number}.ts") for number in range(SOURCES)]
    for path in paths[1:]:
        os.symlink(str(first), path)
    print(f"{SOURCES} sources of {WIDTH}x{HEIGHT} at {len(data) * 8 * 30 / FRAMES / 1e6:.1f} Mbit/s")
    return arrays, paths


def from_arrays(detector, arrays, watch):
    for number, _ in enumerate(detector.stream(itertools.cycle(arrays))):
        watch.count(number)


def through_the_loop(detector, paths, watch):
    sources = [Source(path, addresses.resolve(path), print, None, None) for path in paths]
    with contextlib.closing(Loop(sources, lambda: None, lambda source: sys.exit(source.failure), False)) as loop:
        for frame, _ in loop.answers(detector):
            watch.count(frame.source, frame.number)


def as_run_does(detector, paths, watch):
    class CountedRun(run._Run):
        def _answer(self, frame, detections):
            super()._answer(frame, detections)
            watch.count(frame.source, frame.number)

    args = argparse.Namespace(json=True, draw=None, show=False, classes=None, frames=None, reconnect=None)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
        CountedRun(detector, args, paths, None).videos([(path, addresses.resolve(path)) for path in paths])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("picture")
    parser.add_argument("--precision")
    parser.add_argument("--seconds", type=float, default=4, help="for each of the four measurements")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arrays, paths = write_sources(read_picture(args.picture), Path(folder))
        detector = load(args.bundle, precision=args.precision)
        found = np.mean([len(detections) for detections in detector.stream(arrays)])
        versions = detector.backend, detector.precision, opencv.module().__version__, machine.cores(), found
        print("{} in {}, OpenCV {}, {} cores, {:.1f} detections a frame".format(*versions))
        titles = "", "frames/s", "of stream", "main thread's CPU, us/frame", "cores: own, decoders'"
        print("{:24}{:>10}{:>12}{:>30}{:>24}".format(*titles))
        baseline = None
        for name, measure, *inputs in [
            ("stream() from arrays", from_arrays, detector, arrays),
            ("the camera loop", through_the_loop, detector, paths),
            ("all of run --json", as_run_does, detector, paths),
            ("decoding alone", through_the_loop, NoDetector(), paths),
        ]:
            watch = Stopwatch(args.seconds)
            with contextlib.suppress(Done):
                measure(*inputs, watch)
            baseline = baseline or watch.rate
            print(f"{name:24}{watch.rate:10.0f}{watch.rate / baseline:12.0%}{watch.microseconds:30.0f}", end="")
            print("{:18.1f}{:6.1f}".format(*watch.cores))


if __name__ == "__main__":
    main()
