"""Run by a Python that has Ultralytics: writes best.pt, a small YOLO11 for the given task with random weights."""

import sys

import torch
from ultralytics import YOLO

torch.manual_seed(0)
model = YOLO(f"yolo11n-{sys.argv[1]}.yaml")
network = model.model
for layer in network.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):  # so that the answers depend on the picture, but not chaotically
        layer.momentum = 1.0
        layer.weight.data.fill_(0.5)
        layer.bias.data.fill_(0.5)
with torch.no_grad():
    network.train()(torch.nn.functional.interpolate(torch.rand(8, 3, 12, 12), 192, mode="bilinear"))
    for branch in network.model[-1].cv3:
        branch[-1].weight *= 3
        branch[-1].bias.fill_(-4)
torch.save({"model": network.eval(), "train_args": {"task": model.task}}, "best.pt")
