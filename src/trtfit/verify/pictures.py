"""The pictures that a conversion is verified on."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from ..core.bundle.manifest import Batch
from ..core.pictures import pictures_in, read_picture

Item = TypeVar("Item")

BUILT_IN = "the built-in picture"
MAX_PICTURES = 16
_MAX_SIDE = 1280  # larger ones prove no more, and one of them is stored in the bundle
_SAMPLE = Path(__file__).parents[1] / "sample" / "picture.png"


def tried_size(batch: Batch) -> int:
    """A dynamic batch is not filled past `MAX_PICTURES`, for memory's sake. `build` tries every place."""
    return max(batch.min, min(batch.max, MAX_PICTURES))


def verification_pictures(
    images: Path | None, only_size: tuple[int, int] | None, batch: int = 1
) -> dict[str, np.ndarray]:
    """By name: up to `MAX_PICTURES` spread over the user's folder, then enough built-in ones to fill the batch."""
    paths = spread_over(images, MAX_PICTURES) if images else []
    pictures = {path.name: _fitted(read_picture(path), only_size) for path in paths}
    own = built_in_picture()
    for turn in range(1, min(batch, MAX_PICTURES + 1) - len(pictures)):
        moved = np.roll(own.transpose(1, 0, 2) if turn % 2 else own, (37 * turn, 53 * turn), axis=(0, 1))
        pictures[f"the built-in picture, moved ({turn})"] = _fitted(moved, only_size)
    return {**pictures, BUILT_IN: _fitted(own, only_size)}


def spread_over(folder: Path, most: int) -> list[Path]:
    return spread(pictures_in(folder), most)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly, since neighbours by name are often frames of one scene."""
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]


def built_in_picture() -> np.ndarray:
    """Shapes over colour at every scale, so that a slip in resizing or in the channels changes the answers."""
    shapes = read_picture(_SAMPLE)
    height, width = shapes.shape[:2]
    random = np.random.default_rng(0)
    texture = np.zeros(shapes.shape, np.float32)
    for cell in (96, 24, 6, 2):
        noise = random.integers(0, 256, (height // cell + 1, width // cell + 1, 3), np.uint8)
        texture += (
            np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR), np.float32) - 128
        )
    return (shapes + 0.15 * texture).clip(0, 255).astype(np.uint8)


def _fitted(picture: np.ndarray, only_size: tuple[int, int] | None) -> np.ndarray:
    image = Image.fromarray(picture)
    if only_size:
        return np.asarray(image.resize(only_size, Image.Resampling.BILINEAR))
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return np.asarray(image)
