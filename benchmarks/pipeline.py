"""trtfit beside other pipelines: from a 1280x720 frame in host memory to detections there, batch 1, FP16.

    python benchmarks/pipeline.py WORK [MODEL...] [--converter PYTHON] [--jobs N] [--build-only]

Needs a GPU, TensorRT, OpenCV, Polygraphy and, for its own row, trtutils. Models are converted into the folder WORK
and built on the first run, and the figures go to WORK/figures.json. docs/performance.md has the method.
"""

import argparse
import collections
import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import fused_decode
import numpy as np
import pipeline_contestants as contestants

import trtfit
from trtfit.board.device import cuda
from trtfit.core.bundle import open_bundle
from trtfit.core.steps.preprocess import normalise, prepare
from trtfit.core.steps.selecting import iou

SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))
MODELS = ("ssdlite", "yolo-fastest", "yolov5n", "yolov4")
OTHER_FORMS = {form: form + " NMS" for form in ("efficient", "batched", "plain")} | {"as-exported": "export's decode"}
ROUNDS, CALLS = 5, 60
FLOOR, ARRAY, BUFFER = "(a) floor", "(e) trtfit, array", "(e) trtfit, frame buffer"


def build(folder):
    """The first build fills the timing cache, so that every contestant's trunk gets the same kernels."""
    paths = [folder / name for name in ("none", "trunk.onnx", "fused.onnx", "trtutils.onnx", *OTHER_FORMS)]
    return {path.name: trtfit.build(path, precision="fp16") for path in paths if path.exists()}


def entrants(folder, engines, frames):
    """By name, a callable and the frames that it takes."""
    manifest, plan = open_bundle(folder / "none").manifest, engines["none"].read_bytes()
    planes = normalise(manifest.input, prepare(manifest.input, frames[0][..., ::-1]))[None]
    detector = trtfit.load(folder / "none", backend="tensorrt", precision="fp16")
    buffers = [detector.frame_buffer(1280, 720) for _ in frames]
    for buffer, frame in zip(buffers, frames, strict=True):
        buffer[:] = frame[..., ::-1]
    found = {
        FLOOR: (contestants.Floor(engines["trunk.onnx"].read_bytes(), planes), frames),
        "(c) OpenCV + pinned buffers": (contestants.WithPinnedBuffers(plan, manifest), frames),
        ARRAY: (lambda frame: detector(frame[..., ::-1]), frames),
        BUFFER: (detector, buffers),
    }
    peers = {"(b) OpenCV + Polygraphy": partial(contestants.WithPolygraphy, plan, manifest)}
    for kind in ("cpu", "cuda", "trt") if "trtutils.onnx" in engines else ():
        peers[f"(d) trtutils, {kind} preprocessor"] = partial(
            contestants.with_trtutils, engines["trtutils.onnx"], manifest, kind
        )
    for name, make in peers.items():
        try:
            peer = make()
            peer(frames[0])
        except Exception as error:
            print(f"{name} does not run here: {error!r}")
        else:
            found[name] = peer, frames
    for form in set(OTHER_FORMS) & set(engines):
        other = trtfit.load(folder / form, backend="tensorrt", precision="fp16")
        found[f"{BUFFER}, {OTHER_FORMS[form]}"] = other, buffers
    if "fused.onnx" in engines:
        fused = fused_decode.load(engines["fused.onnx"].read_bytes(), manifest, np.load(folder / "fused.npy"))
        found[f"{BUFFER}, fused decode"] = fused, buffers
    return dict(sorted(found.items())), manifest.selection.score_threshold


def latencies(runs):
    """In rounds, so that a drift in the machine's speed falls on all alike."""
    seconds = collections.defaultdict(list)
    for _, (name, (run, frames)) in itertools.product(range(ROUNDS), runs.items()):
        for call, frame in enumerate(itertools.islice(itertools.cycle(frames), len(frames) + CALLS)):
            started = time.perf_counter()
            run(frame)
            if call >= len(frames):
                seconds[name].append(time.perf_counter() - started)
    return {name: 1000 * np.percentile(times, [50, 99]) for name, times in seconds.items()}


def throughput(run, frames):
    rates = []
    for _ in range(3):
        started = time.perf_counter()
        collections.deque(run.stream(itertools.islice(itertools.cycle(frames), 200)), 0)
        rates.append(200 / (time.perf_counter() - started))
    return float(np.median(rates))


def agreement(answers, expected, threshold):
    """Of both sides' detections clear of the threshold, how many have a partner, and how many there are.

    Partners are not identical, since OpenCV rounds to 8 bits and has only one of the models' sampling grids.
    """
    matched = [
        any(
            kind == other[2] and iou(np.array(box), np.array(other[0])) > 0.85 and abs(score - other[1]) < 0.1
            for other in theirs
        )
        for pair in zip(answers, expected, strict=True)
        for ours, theirs in (pair, pair[::-1])
        for box, score, kind, *_ in ours
        if score > threshold + 0.1
    ]
    return sum(matched), len(matched)


def compare(folder, engines, frames):
    runs, threshold = entrants(folder, engines, frames)
    answers = {name: [run(frame) for frame in own] for name, (run, own) in runs.items()}
    times, (detector, buffers) = latencies(runs), runs[BUFFER]
    figures = {"detections": list(map(len, answers[ARRAY])), "latency_ms": {}, "agreement": {}}
    print(f"\n{folder.name}: {figures['detections']} detections")
    print(f"{'':42}{'median':>8}{'p99':>8}{'/ floor':>9}{'/ array':>9}  answers")
    for name, (median, p99) in times.items():
        agreed = None if name == FLOOR else agreement(answers[name], answers[ARRAY], threshold)
        figures["latency_ms"][name], figures["agreement"][name] = [median, p99], agreed
        ratios = f"{median / times[FLOOR][0]:9.2f}{median / times[ARRAY][0]:9.2f}"
        print(f"{name:42}{median:8.3f}{p99:8.3f}{ratios}  {'{} of {} agree'.format(*agreed) if agreed else ''}")
    figures["frames_per_second"] = {
        FLOOR: throughput(*runs[FLOOR]),
        ARRAY: throughput(detector, [frame[..., ::-1] for frame in frames]),
        BUFFER: throughput(detector, buffers),
    }
    stages = [detector._time_stages(frame[..., ::-1]) for frame in frames * 20]
    figures["stages_ms"] = {name: 1000 * np.median([run[name] for run in stages]) for name in stages[0]}
    print("frames/s:", ", ".join(f"{name} {rate:.0f}" for name, rate in figures["frames_per_second"].items()))
    print("stages, ms:", ", ".join(f"{name} {ms:.3f}" for name, ms in figures["stages_ms"].items()), flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--converter", default=sys.executable, help="a Python with all of trtfit's dependencies")
    parser.add_argument("--jobs", type=int, default=1, help="models to build side by side")
    parser.add_argument("--build-only", action="store_true")
    args = parser.parse_args()
    os.environ.setdefault("TRTFIT_CACHE", str(args.work / "timings"))
    folders = [args.work / name for name in args.models]
    if not all((folder / "trunk.onnx").exists() for folder in folders):
        subprocess.run(
            [args.converter, Path(__file__).with_name("pipeline_models.py"), args.work, *args.models], check=True
        )
    with ThreadPoolExecutor(args.jobs) as pool:
        engines = list(pool.map(build, folders))
    if args.build_only:
        return
    frames = [cv2.resize(cv2.imread(str(path)), (1280, 720)) for path in sorted((SHARED / "photos").glob("*.jpg"))]
    with cuda.Current():
        print(cuda.gpu().name)
        figures = {folder.name: compare(folder, own, frames) for folder, own in zip(folders, engines, strict=True)}
    (args.work / "figures.json").write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
