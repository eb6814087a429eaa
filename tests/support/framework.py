"""A user's own inference code for the tiny exports, in OpenCV and Pillow. It shares nothing with trtfit."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from support.darknet import texture
from support.heads import HEIGHT, WIDTH

PICTURES = {"wide.png": texture(311, 150, 1), "tall.png": texture(131, 209, 2)}


@dataclass(frozen=True)
class Framework:
    """The defaults are YOLOv5's."""

    bgr: bool = False
    mean: tuple = (0, 0, 0)
    std: tuple = (255, 255, 255)
    fit: str = "letterbox"
    fill: int = 114
    pillow: bool = False
    whole: object = round  # or int
    best_class: bool = True
    agnostic: bool = False
    iou: float = 0.45
    threshold: float = 0.45
    first_id: int = 0

    def prepare(self, picture):
        """The canvas, where the picture starts on it, and its scale."""
        height, width = picture.shape[:2]
        ratio = min(WIDTH / width, HEIGHT / height)
        size = (WIDTH, HEIGHT) if self.fit == "stretch" else (self.whole(width * ratio), self.whole(height * ratio))
        small = (
            np.asarray(Image.fromarray(picture).resize(size, Image.BILINEAR))
            if self.pillow
            else cv2.resize(picture, size)
        )
        spare = WIDTH - size[0], HEIGHT - size[1]
        left, top = (each // 2 if self.fit == "letterbox" else 0 for each in spare)
        canvas = cv2.copyMakeBorder(
            small, top, spare[1] - top, left, spare[0] - left, cv2.BORDER_CONSTANT, value=[self.fill] * 3
        )
        return canvas, (left, top), (ratio, ratio) if self.whole is int else (size[0] / width, size[1] / height)

    def detect(self, export, picture):
        canvas, start, scale = self.prepare(picture)
        values = ((canvas[..., ::-1] if self.bgr else canvas) - np.float32(self.mean)) / np.float32(self.std)
        boxes, scores = export.meaning(values.transpose(2, 0, 1))
        boxes = (boxes * [WIDTH, HEIGHT, WIDTH, HEIGHT] - start * 2) / (scale * 2)
        if self.best_class:
            scores = scores * (scores == scores.max(axis=1, keepdims=True))
        rows, columns = np.nonzero(scores > self.threshold)
        rectangles = np.hstack([boxes[rows, :2], boxes[rows, 2:] - boxes[rows, :2]])
        groups = columns * (not self.agnostic)
        kept = [
            np.flatnonzero(groups == group)[at]
            for group in set(groups)
            for at in cv2.dnn.NMSBoxes(rectangles[groups == group], scores[rows, columns][groups == group], 0, self.iou)
        ]
        clipped = boxes.clip(0, picture.shape[1::-1] * 2)
        found = [
            {"box": clipped[row].tolist(), "score": float(scores[row, column]), "class_id": int(column) + self.first_id}
            for row, column in zip(rows[kept], columns[kept], strict=True)
            if (clipped[row, 2:] > clipped[row, :2]).all()
        ]
        return sorted(found, key=lambda one: -one["score"])

    def record(self, export, folder, pictures=PICTURES):
        """Writes the pictures and the detections on them, and returns `convert`'s arguments for both."""
        (folder / "pictures").mkdir(exist_ok=True)
        lines = []
        for name, picture in pictures.items():
            Image.fromarray(picture).save(folder / "pictures" / name)
            lines.append(json.dumps({"image": f"elsewhere/{name}", "detections": self.detect(export, picture)}))
        (folder / "expected.jsonl").write_text("\n".join(lines) + "\n")
        return {"images": folder / "pictures", "expect": folder / "expected.jsonl"}


YOLOV5, YOLOV8 = Framework(), Framework(iou=0.7)
YOLOV3 = Framework(std=(1, 1, 1), fill=128, pillow=True, whole=int, iou=0.4)
YOLOX = Framework(bgr=True, std=(1, 1, 1), fit="corner", whole=int)
SSD = Framework(mean=(127,) * 3, std=(128,) * 3, fit="stretch", best_class=False, first_id=1)
DETR = Framework(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375), fit="stretch", pillow=True, iou=1)
