"""A script for the user's own Python: it imports nothing of trtfit, and works on the files in its current folder."""

import importlib.util
import json
import sys
from typing import Any

NOT_INSTALLED = 77


def export(model: Any, size: Any) -> None:
    import ultralytics
    from ultralytics.cfg import get_cfg

    model.export(format="onnx", simplify=False, device="cpu", **({"imgsz": size[::-1]} if size else {}))
    with open("facts.json", "w", encoding="utf-8") as file:
        json.dump({"version": ultralytics.__version__, "iou": get_cfg().iou}, file)


def predict(model: Any, size: Any, thresholds: Any) -> None:
    """For each picture: the tensor that `predict` makes of it, and its detections on the one that needs no resizing."""
    import numpy as np

    pictures, found = np.load("pictures.npz"), {}
    for number, threshold in enumerate(thresholds):
        whole, resized = (np.ascontiguousarray(pictures[f"{name}{number}"][..., ::-1]) for name in ("whole", "resized"))
        settings = {"rect": False, "retina_masks": True, "device": "cpu", "verbose": False}
        (result,) = model.predict(resized, imgsz=size[::-1], conf=threshold, **settings)
        rotated = getattr(result, "obb", None)
        boxes = result.boxes if rotated is None else rotated
        parts = {"input": model.predictor.preprocess([whole])[0], "boxes": boxes.xyxy, "scores": boxes.conf}
        parts.update(classes=boxes.cls, extras=None if rotated is None else rotated.xywhr)
        for extras in (result.keypoints, result.masks):
            parts["extras"] = parts["extras"] if extras is None else extras.data
        found.update({f"{name}{number}": data.cpu().numpy() for name, data in parts.items() if data is not None})
    np.savez_compressed("found.npz", **found)


def main(job: str, arguments: str) -> None:
    if not all(map(importlib.util.find_spec, ("ultralytics", "onnx"))):
        sys.exit(NOT_INSTALLED)
    try:
        from ultralytics import YOLO

        (export if job == "export" else predict)(YOLO("model.pt"), **json.loads(arguments))
    except Exception as error:  # PyTorch and pickle raise all kinds
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
