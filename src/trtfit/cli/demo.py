"""`trtfit demo`: the whole journey on a sample model, with no download and no need for a GPU."""

import argparse
import json
from pathlib import Path

from ..board.commands.signals import ending_tidily
from ..core.console import note, say

_SAMPLE = Path(__file__).parents[1] / "sample"
_TARGET_WITHOUT_GPU = "jetpack-4.4"  # the strictest, which finds the most wrong with the sample
_FOUND_AT_IOU = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("trtfit-demo"), help="default: trtfit-demo")
    parser.add_argument("--target", help=f"default: this machine's, else {_TARGET_WITHOUT_GPU}")


@ending_tidily()
def main(args: argparse.Namespace) -> int:
    import numpy as np

    from ..board.api import load
    from ..board.device import cuda
    from ..board.device.own_target import this_target
    from ..conversion import convert
    from ..core import draw
    from ..core.bundle import open_bundle
    from ..core.errors import Refused
    from ..core.pictures import read_picture
    from ..core.steps.selecting import iou
    from .summary import print_summary

    note("The sample is a tiny SSD that finds shapes, exported by the TensorFlow Object Detection API and tf2onnx.")
    target = args.target or (None if cuda.gpu() and this_target() else _TARGET_WITHOUT_GPU)
    bundle = convert(_SAMPLE / "shapes_ssd.onnx", args.output / "bundle", target=target, images=_SAMPLE)
    print_summary(open_bundle(bundle), next_steps=False)

    picture = read_picture(_SAMPLE / "picture.png")
    detections = load(bundle)(picture)
    say()
    for detection in detections:
        say("  {:9} {:.2f}  at {:.0f}, {:.0f}, {:.0f}, {:.0f}".format(detection.label, detection.score, *detection.box))
    drawing = args.output / "detections.png"
    draw.save(draw.draw(picture, detections), drawing)

    shapes = json.loads((_SAMPLE / "truth.json").read_text(encoding="utf-8"))["detections"]
    found = sum(
        any(
            each.class_id == shape["class_id"] and iou(np.array(each.box), np.array(shape["box"])) > _FOUND_AT_IOU
            for each in detections
        )
        for shape in shapes
    )
    say(f"Found {found} of the picture's {len(shapes)} shapes; drawn in {drawing}")
    if found < len(shapes):
        raise Refused("the sample's shapes were not all found. `trtfit doctor` examines this machine's set-up.")
    return 0
