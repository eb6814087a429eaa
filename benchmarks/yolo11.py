"""Run by a Python that has Ultralytics: exports a full-width YOLO11n with random weights, for the other benchmarks.

python benchmarks/yolo11.py OUT.onnx PHOTOS [--task pose] [--size 640] [--batch 1]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO

CLASSES = {"pose": 1, "obb": 15}  # as in the published models
ABOVE_THRESHOLD = 150  # scores over 0.5 in a picture


def calibrate(network: torch.nn.Module, photos: torch.Tensor) -> None:
    """Scales the layers so that the answers depend on the picture, but not chaotically."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.3)
            layer.bias.data.fill_(0.5)
    head, logits = network.model[-1], {}
    hooks = [branch[-1].register_forward_hook(lambda layer, _, out: logits.update({layer: out})) for branch in head.cv3]
    network.train()(photos)
    for hook in hooks:
        hook.remove()
    for layer, values in logits.items():
        mean, factor = values.mean((0, 2, 3)), 1 / values.std((0, 2, 3))
        scaled = (values - mean[:, None, None]) * factor[:, None, None]
        bar = scaled.flatten().topk(ABOVE_THRESHOLD * len(photos) // len(logits)).values[-1]
        layer.weight *= factor[:, None, None, None]
        layer.bias.copy_((layer.bias - mean) * factor - bar)
    for branch in head.cv2:  # sides of about three cells
        branch[-1].bias.copy_(-0.4 * torch.arange(head.reg_max).repeat(4))
    network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--task", choices=("seg", "pose", "obb"))
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch", type=int, default=1)
    args = parser.parse_args()
    torch.manual_seed(0)
    model = YOLO(f"yolo11n-{args.task}.yaml" if args.task else "yolo11n.yaml")
    model.model = type(model.model)(model.model.yaml, nc=CLASSES.get(args.task, 80), verbose=False)
    photos = [Image.open(path).convert("RGB").resize((args.size,) * 2) for path in sorted(args.photos.glob("*.jpg"))]
    with torch.no_grad():
        calibrate(model.model, torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 255)
    with tempfile.TemporaryDirectory() as folder:
        torch.save({"model": model.model, "train_args": {"task": model.task}}, Path(folder, "model.pt"))
        export = YOLO(Path(folder, "model.pt")).export
        shutil.move(export(format="onnx", imgsz=args.size, batch=args.batch, opset=12, simplify=False), args.output)


if __name__ == "__main__":
    main()
