"""A graph made for another program: how to feed it and read it, by what the manifest says of its tensors."""

from typing import Dict, Mapping

import numpy as np

from ..steps.gathering import Chosen, choose
from .manifest import Manifest, Variant

# The value of a pixel is pixel * scale + offset.
UNITS = {"0..255": (1.0, 0.0), "0..1": (1 / 255, 0.0), "-1..1": (2 / 255, -1.0)}


def feed(variant: Variant, planes: np.ndarray) -> Dict[str, np.ndarray]:
    """The graph's input, from prepared pictures [B, 3, H, W]."""
    scale, offset = UNITS[variant.inputs[0].units]
    return {variant.inputs[0].name: (planes * scale + offset).astype(np.float32)}


def read(manifest: Manifest, variant: Variant, outputs: Mapping[str, np.ndarray], item: int) -> Chosen:
    """The detections for one picture of the batch, from the graph's outputs by name."""
    assert manifest.input and manifest.selection and manifest.classes
    tensors = {tensor.role: tensor for tensor in variant.outputs}
    data = {role: outputs[tensor.name] for role, tensor in tensors.items()}
    if "detection_rows" in data:
        rows = data["detection_rows"][data["detection_rows"][:, 6] >= 0]
        size = [manifest.input.width, manifest.input.height] * 2
        return Chosen(rows[:, 1:5] / size, rows[:, 5], rows[:, 6].astype(int))
    if "class_scores" in data:
        boxes = data["detection_boxes"].reshape(-1, 4)
        scores = data["class_scores"].reshape(len(boxes), -1)[:, 1:]
        overlap = manifest.selection.iou_threshold if variant.nms == "none" else None
        return choose(boxes, scores, manifest.selection._replace(iou_threshold=overlap))
    count = int(data["count"][item].item())
    boxes, scores, classes = (data["detection_" + name][item, :count] for name in ("boxes", "scores", "classes"))
    if tensors["detection_boxes"].layout == "yxyx":
        boxes = boxes[:, [1, 0, 3, 2]]
    first = manifest.classes.ids[0] if tensors["detection_classes"].units == "class id" else 0
    return Chosen(boxes, scores, classes.astype(int) - first)


def engine_file(variant: Variant, tensorrt: str) -> str:
    """Where in the bundle the consumer looks for the engine. `tensorrt` is the library's version, such as "8.2.1.8"."""
    major, minor, patch = (int(part) for part in (tensorrt.split(".") + ["0"])[:3])
    number = major * (10000 if major >= 10 else 1000) + minor * 100 + patch  # as NvInferVersion.h counts
    return (variant.engine or "").replace("{tensorrt}", str(number))
