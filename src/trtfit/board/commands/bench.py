"""`trtfit bench`: how fast a bundle runs here, from a frame in host memory to its detections."""

import argparse
import json
import re
from pathlib import Path
from typing import Any, Dict, List, Tuple

import numpy as np

from ...core.bundle import PROBE
from ...core.bundle.probe import load_probe
from ...core.console import say
from ...core.pictures import MAX_PIXELS, read_picture
from .. import api
from ..runtime.measuring import measure
from . import arguments

_USUAL_SIZE = (1280, 720)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `trtfit convert` wrote")
    parser.add_argument("picture", metavar="PICTURE", nargs="?", type=Path, help="default: the bundle's probe")
    arguments.add_loading(parser)
    parser.add_argument("--size", metavar="WxH", type=_size, help="of the frame; default: PICTURE's, else 1280x720")
    parser.add_argument("--seconds", metavar="S", type=_seconds, default=4.0, help="to measure for; default: 4")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def main(args: argparse.Namespace) -> int:
    bundle = api.open_detector_bundle(args.bundle)
    picture = read_picture(args.picture) if args.picture else load_probe(bundle.checked(PROBE)).picture
    if args.size or not args.picture:
        picture = _stretched(picture, *(args.size or _USUAL_SIZE))
    figures = measure(
        lambda: api.load(args.bundle, backend=args.backend, precision=args.precision, threshold=args.threshold),
        picture,
        args.seconds,
    )
    say(json.dumps(figures) if args.json else "\n".join(_lines(figures)))
    return 0


def _lines(figures: Dict[str, Any]) -> List[str]:
    latency = "median {median:.3f} ms, p99 {p99:.3f} ms"
    sizes = zip(figures["memory_mb"].values(), ("host", "GPU"))
    memory = ("{} MB on the {}".format(size, place) for size, place in sizes if size)
    rows = [
        ("Runs on", "{device}, {backend}, {precision}".format(**figures)),
        ("Frame", "{frame[0]}x{frame[1]}, {detections} detections".format(**figures)),
        ("Latency, from an array", latency.format(**figures["latency_ms"])),
        ("Latency, from a frame buffer", latency.format(**figures["frame_buffer_latency_ms"])),
        ("Throughput of stream()", "{throughput_fps:.1f} frames/s".format(**figures)),
        ("Stages, in ms", ", ".join("{} {:.3f}".format(*stage) for stage in figures["stages_ms"].items())),
        ("Memory", ", ".join(memory)),
        ("Power", figures["power_w"] and "{power_w:.1f} W".format(**figures)),
        ("Power mode", figures["power_mode"]),
    ]
    return ["{:30}{}".format(title, text) for title, text in rows if text]


def _stretched(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    rows, columns = (np.arange(new) * old // new for new, old in zip((height, width), picture.shape))
    return np.ascontiguousarray(picture[rows][:, columns])


def _size(text: str) -> Tuple[int, int]:
    width, height = arguments.size(text)
    if not 0 < width * height <= MAX_PIXELS:
        raise argparse.ArgumentTypeError("a frame has from 1 to 80 million pixels")
    return width, height


def _seconds(text: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) <= 3600):
        raise argparse.ArgumentTypeError("expected a number of seconds above 0, up to 3600")
    return float(text)
