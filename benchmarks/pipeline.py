"""trtfit beside other pipelines: from 1280x720 frames to detections in host memory, in FP16.

    python benchmarks/pipeline.py WORK [CASE...] [--converter PYTHON] [--build-only]

Needs a GPU, TensorRT, OpenCV, Polygraphy and, for its own row, trtutils. The cases of YOLO11n need WORK/yolo11n.onnx,
from benchmarks/yolo11.py. The case `nms-forms` runs only if it is named. Models are converted into the folder WORK and
built on the first run, and the figures go to WORK/figures.json. docs/performance.md has the method.
"""

import argparse
import collections
import itertools
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pipeline_contestants as contestants

import trtfit
from trtfit.board.building import ensure_engine
from trtfit.board.device import cuda
from trtfit.board.runtime import tensorrt_backend
from trtfit.core.bundle import open_bundle
from trtfit.core.steps.preprocess import normalise, prepare
from trtfit.core.steps.selecting import iou

SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))
CASES = ("ssdlite", "yolo-fastest", "yolov5n", "yolo11n", "yolov4", "yolov5n@16", "yolo11n@16")
OTHER_BUNDLES = ("wide", "int8", "efficient", "batched", "plain")
ROUNDS, CALLS = 5, 60
MOST_OBJECTS = 20  # in a frame. Generated weights find hundreds, so their threshold is raised
FLOOR, EXPORT = "(a) floor", "(f) the export's bare engine"
ARRAY, BUFFER, ON_GPU = ("(e) trtfit, " + source for source in ("array", "frame buffer", "frame on the GPU"))


def build(folder):
    """They share a timing cache, so that the same layer gets the same kernel in every contestant."""
    paths = [folder / name for name in ("none", "trunk.onnx", "export.onnx", "trtutils.onnx", *OTHER_BUNDLES)]
    return {
        path.name: trtfit.build(path, precision="int8" if path.name == "int8" else "fp16")
        for path in paths
        if path.exists()
    }


def scores_in(bundle, frames):
    with trtfit.load(bundle, backend="tensorrt") as detector:
        return [[one.score for one in found] for found in detector.batch([frame[..., ::-1] for frame in frames])]


def thresholds_for(scores, manifest):
    """One that limits the median frame's objects. A batch's time goes by their mean, so it gets one for that too."""
    for_median = np.median([each[MOST_OBJECTS] if len(each) > MOST_OBJECTS else 0 for each in scores])
    for_mean = sorted(itertools.chain(*scores), reverse=True)[MOST_OBJECTS * len(scores) :][:1] or [0]
    wanted = [for_median] + for_mean * (manifest.variants[0].batch.max > 1)
    return sorted({max(manifest.selection.score_threshold, float(threshold)) for threshold in wanted})


def without_fusion(folder, selection):
    bundle = open_bundle(folder)
    return tensorrt_backend.load(ensure_engine(bundle)._replace(fused=None), bundle, selection)


def entrants(folder, engines, frames, manifest):
    """By name, a callable and what it takes in each call; and trtfit's detectors with batches. `frames` are BGR."""
    batch, pictures = manifest.variants[0].batch.max, [frame[..., ::-1] for frame in frames]
    assert ensure_engine(open_bundle(folder / "none")).fused, "there is no fused engine"
    load = partial(trtfit.load, backend="tensorrt", threshold=manifest.selection.score_threshold)
    detectors = {"": load(folder / "none"), ", not fused": without_fusion(folder / "none", manifest.selection)}
    detectors |= {f", {name}": load(folder / name) for name in OTHER_BUNDLES if name in engines}
    planes = np.stack([normalise(manifest.input, prepare(manifest.input, pictures[0]))] * batch)
    found = {
        name: (contestants.Floor(engines[file].read_bytes(), planes), frames)
        for name, file in ((FLOOR, "trunk.onnx"), (EXPORT, "export.onnx"))
        if file in engines
    }
    on_gpu = [
        [contestants.OnTheGpu(pictures[(first + at) % len(frames)]) for at in range(batch)]
        for first in range(len(frames))
    ]
    for suffix, detector in detectors.items():
        if batch > 1:
            found[ON_GPU + suffix] = (lambda group, detector=detector: detector.batch(group)[0]), on_gpu
        else:
            found[ON_GPU + suffix] = detector, [frame for (frame,) in on_gpu]
    staged = {ON_GPU + suffix: (detector, on_gpu) for suffix, detector in detectors.items()}
    if batch == 1:
        staged[ARRAY] = detectors[""], [[picture] for picture in pictures]
        buffers = [detectors[""].frame_buffer(1280, 720) for _ in frames]
        for buffer, picture in zip(buffers, pictures, strict=True):
            buffer[:] = picture
        found |= {ARRAY: (detectors[""], pictures), BUFFER: (detectors[""], buffers)}
        found |= {name: (peer, frames) for name, peer in peers(engines, manifest, frames[0])}
    return dict(sorted(found.items())), staged


def peers(engines, manifest, frame):
    plan = engines["none"].read_bytes()
    makers = {
        "(b) OpenCV + Polygraphy": partial(contestants.WithPolygraphy, plan, manifest),
        "(c) OpenCV + pinned buffers": partial(contestants.WithPinnedBuffers, plan, manifest),
    }
    if "trtutils.onnx" in engines:  # with the fastest of its preprocessors
        makers["(d) trtutils"] = partial(contestants.with_trtutils, engines["trtutils.onnx"], manifest, "cuda")
    for name, make in makers.items():
        try:
            peer = make()
            peer(frame)
        except Exception as error:
            print(f"{name} does not run here: {error!r}")
        else:
            yield name, peer


def latencies(runs):
    """In rounds, so that a drift in the machine's speed falls on all alike."""
    seconds = collections.defaultdict(list)
    for _, (name, (run, frames)) in itertools.product(range(ROUNDS), runs.items()):
        if name == EXPORT:
            seconds[name] += run.compute_seconds(len(frames) + CALLS)[len(frames) :]
            continue
        calls = CALLS // 6 if name.startswith(("(b)", "(c)")) else CALLS
        for call, frame in enumerate(itertools.islice(itertools.cycle(frames), len(frames) + calls)):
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


def best_score(export):
    """In the first picture, from YOLOv5's rows or YOLO11's columns."""
    table = next(output for output in export.outputs.values() if output.ndim == 3)[0]
    return float((table[:, 4:5] * table[:, 5:] if table.shape[0] > table.shape[1] else table[4:]).max())


def measure(folder, engines, frames):
    manifest, scores = open_bundle(folder / "none").manifest, scores_in(folder / "none", frames)
    best = max(scores[0], default=0)
    return [compare(folder, engines, frames, manifest, each, best) for each in thresholds_for(scores, manifest)]


def compare(folder, engines, frames, manifest, threshold, best):
    manifest = manifest._replace(selection=manifest.selection._replace(score_threshold=threshold))
    runs, staged = entrants(folder, engines, frames, manifest)
    answers = {name: [run(frame) for frame in own] for name, (run, own) in runs.items() if name not in (FLOOR, EXPORT)}
    times, expected = latencies(runs), answers[ON_GPU]
    figures = {"threshold": threshold, "detections": list(map(len, expected)), "latency_ms": {}, "agreement": {}}
    print(f"\n{folder.name}: {figures['detections']} detections above {threshold:.3f}")
    print(f"{'':44}{'median':>8}{'p99':>8}{'/ floor':>9}{'/ export':>9}  answers")
    for name, (median, p99) in times.items():
        agreed = agreement(answers[name], expected, threshold) if name in answers else None
        figures["latency_ms"][name], figures["agreement"][name] = [median, p99], agreed
        ratios = "".join(f"{median / times[base][0]:9.3f}" if base in times else " " * 9 for base in (FLOOR, EXPORT))
        found = "{} of {} agree; {} in all".format(*agreed, sum(map(len, answers[name]))) if agreed else ""
        print(f"{name:44}{median:8.3f}{p99:8.3f}{ratios}  {found}")
    if EXPORT in runs:
        figures["best_scores"] = best_score(runs[EXPORT][0]), best
        print("the best score: {:.4f} in the export, {:.4f} in trtfit".format(*figures["best_scores"]))
    if FLOOR in runs:
        figures["frames_per_second"] = {name: throughput(*runs[name]) for name in (FLOOR, ARRAY, BUFFER)}
        print("frames/s:", ", ".join(f"{name} {rate:.0f}" for name, rate in figures["frames_per_second"].items()))
    for source, (own, groups) in staged.items():
        stages = [own._pipeline.time_stages(group) for group in groups * 10]
        figures[source] = {name: 1000 * np.median([run[name] for run in stages]) for name in stages[0]}
        print(f"{source}, ms:", ", ".join(f"{name} {ms:.3f}" for name, ms in figures[source].items()), flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--converter", default=sys.executable, help="a Python with all of trtfit's dependencies")
    parser.add_argument("--build-only", action="store_true")
    args = parser.parse_args()
    os.environ.setdefault("TRTFIT_CACHE", str(args.work / "timings"))
    folders = [args.work / name for name in args.cases]
    if not all((folder / "ready").exists() for folder in folders):
        subprocess.run(
            [args.converter, Path(__file__).with_name("pipeline_models.py"), args.work, *args.cases], check=True
        )
    engines = list(map(build, folders))
    if args.build_only:
        return
    frames = [cv2.resize(cv2.imread(str(path)), (1280, 720)) for path in sorted((SHARED / "photos").glob("*.jpg"))]
    with cuda.Current():
        print(cuda.gpu().name)
        figures = {folder.name: measure(folder, own, frames) for folder, own in zip(folders, engines, strict=True)}
    (args.work / "figures.json").write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
