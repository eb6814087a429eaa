"""Faster R-CNN in FP16, from a frame in host memory to its detections there, beside the same model in PyTorch.

    python tests/support/export_torchvision.py NAME FOLDER PICTURE
    trtfit convert FOLDER/model.onnx -o BUNDLE --precision fp16
    python benchmarks/rcnn.py NAME FOLDER/probe.png BUNDLE [--board-python PYTHON]

NAME is `full-faster` or `faster`. The model's weights follow from it and from the picture, so PyTorch's copy is made
anew here. This Python needs torchvision with CUDA, and the board's needs TensorRT.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS, CALLS = 5, 20
THRESHOLD, SURE = 0.3, 0.4


def timed(call):
    """The median of one round in milliseconds, and the last answer."""
    seconds = []
    for _ in range(CALLS):
        started = time.perf_counter()
        found = call()
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds), found


def serve(bundle, picture):
    """trtfit's side, which may be Python 3.6: a round for each line that it reads."""
    from trtfit.board.api import load
    from trtfit.core.pictures import read_picture

    detector, frame = load(bundle, backend="tensorrt", precision="fp16", threshold=THRESHOLD), read_picture(picture)
    for _ in sys.stdin:
        took, found = timed(lambda: detector(frame))
        print(json.dumps([took, [[*one.box, one.score, one.class_id] for one in found]]), flush=True)


def in_pytorch(name, picture):
    """By name, each usual way to run it."""
    import numpy as np
    import torch
    from PIL import Image

    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from support import export_torchvision

    image = Image.open(picture).convert("RGB")
    model, frame = export_torchvision.make(name, export_torchvision.as_tensor(image)).cuda(), np.array(image)
    model.roi_heads.score_thresh, torch.backends.cudnn.benchmark = THRESHOLD, True

    def detect(half):
        with torch.inference_mode(), torch.autocast("cuda", enabled=half):
            (found,) = model([torch.from_numpy(frame).cuda().permute(2, 0, 1) / 255])
            return torch.column_stack([found["boxes"], found["scores"], found["labels"]]).tolist()

    return {"PyTorch": lambda: timed(lambda: detect(False)), "PyTorch, autocast": lambda: timed(lambda: detect(True))}


def matched(expected, found):
    """How many of the sure detections have a twin, and how many there are."""
    import torch
    from torchvision.ops import box_iou

    expected, found = torch.tensor([row for row in expected if row[4] > SURE]), torch.tensor(found)
    twins = (box_iou(expected[:, :4], found[:, :4]) > 0.9) & (expected[:, 5:] == found[:, 5])
    return int((twins & ((expected[:, 4:5] - found[:, 4]).abs() < 0.05)).any(1).sum()), len(expected)


def compare(args):
    command = [args.board_python, __file__, args.name, args.picture, args.bundle, "--serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as board:

        def in_trtfit():
            print(file=board.stdin, flush=True)
            return json.loads(board.stdout.readline())

        contestants = {**in_pytorch(args.name, args.picture), "trtfit": in_trtfit}
        rounds = [{name: run() for name, run in contestants.items()} for _ in range(1 + ROUNDS)][1:]
    medians = {name: statistics.median(each[name][0] for each in rounds) for name in contestants}
    for name, took in medians.items():
        twins = matched(rounds[0]["PyTorch"][1], rounds[0][name][1])
        print("{}: {:.2f} ms, {:.1f} times trtfit's;".format(name, took, took / medians["trtfit"]), end=" ")
        print("finds {} of PyTorch's {} sure detections".format(*twins))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("name", "picture", "bundle"):
        parser.add_argument(name)
    parser.add_argument("--board-python", default=sys.executable)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.bundle, args.picture)
    else:
        compare(args)


if __name__ == "__main__":
    main()
