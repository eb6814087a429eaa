"""Reads pictures as a viewer shows them, with Pillow or else OpenCV."""

import importlib.util
import warnings
from pathlib import Path
from typing import Any, List

import numpy as np

from .errors import BadInput

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif")
MAX_PIXELS = 80_000_000
_EXIF_ORIENTATION = 0x0112
_EXIF_TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # to Pillow's numbers for `Image.transpose`


class _TooLarge(Exception):
    pass


def read_picture(path: Path) -> np.ndarray:
    """RGB uint8 [h, w, 3], turned upright."""
    if not path.is_file():
        raise BadInput("{}: no such picture.".format(path))
    if importlib.util.find_spec("PIL"):
        return _with_pillow(path)
    if importlib.util.find_spec("cv2"):
        return _with_opencv(path)
    raise BadInput("reading pictures needs Pillow or OpenCV. On a Jetson: sudo apt install python3-pil")


def pictures_in(path: Path) -> List[Path]:
    """The pictures in a folder, by name; or the path itself if it is no folder."""
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
    if not found:
        raise BadInput("{} holds no pictures ({}).".format(path, ", ".join(SUFFIXES)))
    return found


def _with_pillow(path: Path) -> np.ndarray:
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(str(path)) as file:
                if file.width * file.height > MAX_PIXELS:
                    raise _TooLarge
                exif: Any = getattr(file, "getexif", None) or getattr(file, "_getexif", dict)  # in Pillow 5
                turn = _EXIF_TURNS.get((exif() or {}).get(_EXIF_ORIENTATION, 1))
                if file.format == "TIFF":  # Pillow turns these itself
                    turn = None
                image = file if turn is None else file.transpose(turn)  # type: ignore[arg-type]
                if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                    grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
                    return np.repeat(grey[..., None], 3, axis=2)
                return np.array(image.convert("RGB"))
    except (_TooLarge, getattr(Image, "DecompressionBombError", _TooLarge)):
        raise BadInput("{} is too large: the limit is 80 million pixels. Scale it down.".format(path)) from None
    except Exception as error:  # decoders raise all sorts
        raise _unreadable(path, str(error)) from None


def _with_opencv(path: Path) -> np.ndarray:
    import cv2

    picture = cv2.imread(str(path), cv2.IMREAD_COLOR)
    if picture is None:
        raise _unreadable(path, "OpenCV cannot decode it")
    return np.ascontiguousarray(picture[..., ::-1])


def _unreadable(path: Path, reason: str) -> BadInput:
    return BadInput("{} cannot be read as a picture ({}). Save it again as a JPEG or PNG.".format(path, reason))
