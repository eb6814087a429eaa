"""The pictures that a conversion is verified on."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..board.pictures import pictures_in, read_picture

MAX_PICTURES = 16
_MAX_SIDE = 1280  # larger ones prove no more, and one of them is stored in the bundle
_SAMPLE = Path(__file__).parents[1] / "sample" / "picture.png"


def verification_pictures(images: Path | None, only_size: tuple[int, int] | None) -> dict[str, np.ndarray]:
    """By name: up to `MAX_PICTURES` spread over the user's folder, then a built-in one."""
    paths = spread_over(images, MAX_PICTURES) if images else []
    pictures = {path.name: _fitted(read_picture(path), only_size) for path in paths}
    return {**pictures, "the built-in picture": _fitted(built_in_picture(), only_size)}


def spread_over(folder: Path, most: int) -> list[Path]:
    """Evenly, since neighbours by name are often frames of one scene."""
    paths = pictures_in(folder)
    count = min(len(paths), most)
    return [paths[index * len(paths) // count] for index in range(count)]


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
