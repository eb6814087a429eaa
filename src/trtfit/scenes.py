"""Made-up objects, to try NMS on whatever the pictures happen to show."""

import math
from typing import NamedTuple

import numpy as np


class Scene(NamedTuple):
    boxes: np.ndarray  # [n, 4] x1, y1, x2, y2 in fractions of the picture
    scores: np.ndarray
    columns: np.ndarray


def crowd(random: np.random.Generator, classes: int, count: int) -> Scene:
    """Heaps of boxes that overlap to every degree, within a class and across classes, some over the edge."""
    heap = random.integers(0, 6, count)
    centres = random.uniform(0.08, 0.92, (6, 2))[heap] + random.uniform(-0.06, 0.06, (count, 2))
    halves = random.uniform(0.1, 0.25, (6, 2))[heap] * random.uniform(0.75, 1.25, (count, 2))
    columns = (random.integers(0, classes, 6)[heap] + (random.random(count) < 0.3)) % classes
    return Scene(np.hstack([centres - halves, centres + halves]), _scores(random, count), columns)


def grid(random: np.random.Generator, classes: int, count: int) -> Scene:
    """Boxes that do not touch, so that only thresholds and caps limit them."""
    side = math.ceil(math.sqrt(count))
    corners = np.stack(np.divmod(np.arange(count), side), axis=1)
    boxes = np.hstack([corners + 0.1, corners + 0.9]) / side
    return Scene(boxes, _scores(random, count), random.integers(0, classes, count))


def _scores(random: np.random.Generator, count: int) -> np.ndarray:
    return random.permutation(np.linspace(0.02, 0.99, count))
