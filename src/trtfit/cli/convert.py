"""`trtfit convert`."""

import argparse
import re
from pathlib import Path

from ..board.commands import arguments
from ..board.commands.signals import ending_tidily
from ..core.bundle import open_bundle
from ..core.bundle.manifest import NMS_FORMS
from ..core.spec import CHANNELS, FITS
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        type=Path,
        help="ONNX, best.pt, a TensorFlow graph, SavedModel or .tar.gz, or a Darknet .cfg or .weights",
    )
    add("-o", "--output", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    add("--target", help="such as jetpack-4.6 or trt-10.3; `trtfit targets` lists them (default: this machine's)")
    add("--board", help="such as nano or xavier-nx")
    add("--for", dest="consumer", metavar="CONSUMER", help="jetson-inference, deepstream, triton or frigate")
    add("--nms", type=str.lower, choices=NMS_FORMS, help="default: the target's best")
    add("--images", type=Path, metavar="DIR", help="your own pictures, to verify on and to calibrate INT8 with")
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help=".pbtxt, .names, .txt, JSON or YAML (default: the one beside the model)",
    )
    add(
        "--expect",
        type=Path,
        metavar="FILE",
        help="your own framework's detections on those pictures, as `run --json` lines or COCO results; they prove "
        "what is otherwise assumed",
    )
    add(
        "--size", type=arguments.size, metavar="WxH", help="the network's input size, such as 640x384 for a 16:9 camera"
    )
    add("--batch", type=_batch, metavar="N", help="N, or MIN:OPT:MAX for a dynamic batch (default: 1)")
    arguments.add_precision(parser, "fp32; for jetson-inference, fp16")
    add(
        "--max-loss",
        type=float,
        metavar="PERCENT",
        help="what lower precision may lose of the detections (default: 10)",
    )
    add("--score-threshold", type=float, metavar="X", help="default: the model's own, but at least 0.25")
    add("--iou-threshold", type=float, metavar="X", help="default: the model's own, else its family's")
    add("--proposals", type=int, metavar="N", help="fewer make an R-CNN faster, and less exact (default: its own)")
    add("--weights", type=Path, metavar="FILE", help="the other half of a Darknet pair, if it is not beside the first")
    add("--trust", action="store_true", help="let an Ultralytics checkpoint run its code, as loading it does")

    unstated = parser.add_argument_group("what a model file may not state (default: its metadata, else its family's)")
    add = unstated.add_argument
    add(
        "--head",
        metavar="NAME|FILE",
        help="how the outputs become boxes: one of `trtfit heads`, or a JSON head file; none keeps them raw",
    )
    add("--channels", type=str.lower, choices=CHANNELS)
    add(
        "--mean",
        type=_triple,
        metavar="A,B,C",
        help="the network takes (pixel - mean) / std, with pixels in 0..255; PyTorch's values for 0..1 are taken too",
    )
    add("--std", type=_triple, metavar="A,B,C")
    add(
        "--fit",
        type=str.lower,
        choices=FITS,
        help="letterbox centres the picture; corner pads right and below",
    )
    add("--fill", type=float, metavar="GREY", help="the padding, from 0 to 255")
    add("--antialias", action=argparse.BooleanOptionalAction, help="resize as Pillow does; else as OpenCV does")
    add(
        "--class-agnostic", action=argparse.BooleanOptionalAction, help="boxes of different classes suppress each other"
    )
    add("--best-class", dest="best_class_only", action="store_const", const=True, help="report a box's best class only")
    add("--every-class", dest="best_class_only", action="store_const", const=False, help="report all of its classes")


@ending_tidily()
def main(args: argparse.Namespace) -> int:
    from ..conversion import convert

    given = {name: value for name, value in vars(args).items() if value is not None and name != "main"}
    print_summary(open_bundle(convert(**given)))
    return 0


def _batch(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}(:[0-9]{1,9}:[0-9]{1,9})?", text):
        raise argparse.ArgumentTypeError("give N, or MIN:OPT:MAX such as 1:8:8")
    return (tuple(map(int, text.split(":"))) * 3)[:3]


def _triple(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, 3):
        raise argparse.ArgumentTypeError("give one number, or three with commas between")
    return (numbers * 3)[:3]
