"""Times a detector."""

import collections
import contextlib
import itertools
import os
import time
from typing import Any, Callable, Dict, Iterator, List

import numpy as np

from ...core.files import MB
from ..device import cuda, machine
from ..device.gauges import open_gauge
from ..device.memory import Meter, resident
from .loaded import LoadedDetector

_FEWEST_RUNS = 3


def measure(load: Callable[[], LoadedDetector], picture: np.ndarray, seconds: float) -> Dict[str, Any]:
    """The figures of `trtfit bench --json`. Each of its four measurements gets a quarter of the time."""
    meter = Meter()
    shared_before, before = meter.shared_with_gpu(), cuda.gpu()
    with load() as detector, contextlib.closing(open_gauge()) as gauge:
        detections = detector(picture)
        gpu = cuda.gpu() if detector.backend == "tensorrt" else None
        memory = {"host": resident(os.getpid()) or None, "gpu": None}
        if gpu and gpu.integrated:  # CUDA's free memory would count the host's share again
            memory["gpu"] = max(meter.shared_with_gpu() - shared_before, 0) or None
        elif gpu and before:
            memory["gpu"] = max(before.free_bytes - gpu.free_bytes, 0) // MB
        buffer = detector.frame_buffer(picture.shape[1], picture.shape[0])
        buffer[:] = picture
        latency = _latency(detector, picture, seconds / 4)
        buffer_latency = _latency(detector, buffer, seconds / 4)
        stages = [detector._time_stages(picture) for _ in _for(seconds / 4)]
        throughput = _throughput(detector, buffer, seconds / 4)
        milliwatts = gauge.latest().power_mw
    return {
        "device": gpu.name if gpu else "CPU",
        "backend": detector.backend,
        "precision": detector.precision,
        "frame": [picture.shape[1], picture.shape[0]],
        "detections": len(detections),
        "latency_ms": latency,
        "frame_buffer_latency_ms": buffer_latency,
        "throughput_fps": round(throughput, 2),
        "stages_ms": {name: _milliseconds([run[name] for run in stages], 50) for name in stages[0]},
        "memory_mb": memory,
        "power_w": milliwatts and milliwatts / 1000,
        "power_mode": machine.power_mode(),
    }


def _for(seconds: float) -> Iterator[None]:
    end = time.perf_counter() + seconds
    for run in itertools.count():
        if run >= _FEWEST_RUNS and time.perf_counter() >= end:
            return
        yield None


def _latency(detector: LoadedDetector, picture: np.ndarray, seconds: float) -> Dict[str, float]:
    detector(picture)
    times = []
    for _ in _for(seconds):
        started = time.perf_counter()
        detector(picture)
        times.append(time.perf_counter() - started)
    return {"median": _milliseconds(times, 50), "p99": _milliseconds(times, 99), "runs": len(times)}


def _throughput(detector: LoadedDetector, picture: np.ndarray, seconds: float) -> float:
    collections.deque(detector.stream([picture] * _FEWEST_RUNS), 0)  # the first stream sets itself up
    started = time.perf_counter()
    count = sum(1 for _ in detector.stream(picture for _ in _for(seconds)))
    return count / (time.perf_counter() - started)


def _milliseconds(seconds: List[float], percentile: int) -> float:
    return round(float(np.percentile(seconds, percentile)) * 1000, 4)
