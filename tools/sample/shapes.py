"""Generated pictures of circles, squares and triangles, with their true boxes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

LABELS = ("circle", "square", "triangle")
CIRCLE, SQUARE, TRIANGLE = 1, 2, 3


class Shape(NamedTuple):
    """One shape. Its box is x1, y1, x2, y2 in pixels, and class ids start at 1."""

    class_id: int
    box: tuple[int, int, int, int]
    colour: tuple[int, ...]


def draw(picture: Image.Image, shapes: list[Shape]) -> None:
    """Paint the shapes onto the picture, each filling its box exactly."""
    pen = ImageDraw.Draw(picture)
    for class_id, (left, top, right, bottom), colour in shapes:
        right, bottom = right - 1, bottom - 1  # Pillow includes the far edge.
        if class_id == CIRCLE:
            pen.ellipse((left, top, right, bottom), fill=colour)
        elif class_id == SQUARE:
            pen.rectangle((left, top, right, bottom), fill=colour)
        else:
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], fill=colour)


def training_picture(random: np.random.Generator, size: int) -> tuple[np.ndarray, list[Shape]]:
    """Return a square picture as the network sees it: a scene of any aspect ratio, stretched."""
    base = random.uniform(0, 255, 3)
    cells = int(random.integers(2, 9))
    blotches = base + random.normal(0, random.uniform(0, 30), (cells, cells, 3))
    picture = Image.fromarray(blotches.clip(0, 255).astype(np.uint8))
    picture = picture.resize((size, size), Image.BILINEAR)

    squeeze = random.uniform(0.5, 1.15)
    shapes: list[Shape] = []
    for _ in range(random.integers(2, 12)):
        height = int(size * random.uniform(0.22, 0.55))
        width = int(height * squeeze)
        left, top = int(random.integers(size - width)), int(random.integers(size - height))
        box = (left, top, left + width, top + height)
        colour = random.integers(0, 256, 3)
        stands_out = np.abs(colour - base).max() > 80
        if stands_out and not any(_overlap(box, other.box) for other in shapes):
            class_id = int(random.integers(1, len(LABELS) + 1))
            shapes.append(Shape(class_id, box, tuple(colour.tolist())))
    draw(picture, shapes)

    noise = random.standard_normal((size, size, 1), np.float32) * random.uniform(0, 6)
    return (np.asarray(picture) + noise).clip(0, 255).astype(np.uint8), shapes


def demo_picture() -> tuple[Image.Image, list[Shape]]:
    """Return the demo's picture. It is wide and lopsided, so swapped axes would show."""
    width, height = 640, 400
    shapes = [
        Shape(CIRCLE, (36, 44, 186, 194), (230, 80, 60)),
        Shape(TRIANGLE, (410, 24, 580, 194), (30, 150, 90)),
        Shape(SQUARE, (190, 226, 326, 362), (40, 90, 200)),
        Shape(CIRCLE, (460, 232, 600, 372), (130, 60, 170)),
    ]
    sky = np.linspace((205, 225, 245), (250, 245, 230), height).astype(np.uint8)
    picture = Image.fromarray(np.repeat(sky[:, None], width, axis=1))
    draw(picture, shapes)
    return picture, shapes


def _overlap(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
