"""Reads pictures as a viewer shows them, with Pillow or else OpenCV."""

import contextlib
import importlib.util
import warnings
from pathlib import Path
from typing import Any, Iterator, List, Set, Tuple

import numpy as np

from . import opencv
from .console import note
from .errors import BadInput
from .files import as_path

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".pnm", ".gif")
MAX_PIXELS = 80_000_000
# Read where this Pillow has a decoder for them.
_RARER_SUFFIXES = {".avif", ".heic", ".heif", ".jxl", ".jp2", ".tga", ".pbm", ".apng", ".mpo"}
# Annotations and models lie among pictures, and nobody expects an answer for them.
_NO_PICTURES = (".txt", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".yml", ".md", ".onnx", ".pb", ".pbtxt", ".names")
_MOST_NAMED = 5
_EXIF_ORIENTATION = 0x0112
_EXIF_TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # to Pillow's numbers for `Image.transpose`


class _TooLarge(Exception):
    pass


def read_picture(path: Path) -> np.ndarray:
    """RGB uint8 [h, w, 3], turned upright."""
    path = as_path(path)
    if not path.is_file():
        raise BadInput("{}: no such picture.".format(path))
    if has_pillow():
        from PIL import Image

        with _decoding(path), Image.open(str(path)) as file:
            return _upright_rgb(file, path)
    if importlib.util.find_spec("cv2"):
        return _with_opencv(path)
    raise BadInput("reading pictures needs Pillow or OpenCV. On a Jetson: sudo apt install python3-pil")


def from_pillow(image: Any) -> np.ndarray:
    """What `read_picture` would give for its file."""
    name = getattr(image, "filename", None) or "this Pillow image"
    with _decoding(name):
        return _upright_rgb(image, name)


def has_pillow() -> bool:
    return importlib.util.find_spec("PIL") is not None


def pictures_in(path: Path) -> List[Path]:
    """The pictures in a folder, by name; or the path itself if it is no folder."""
    if not path.is_dir():
        return [path]
    found, skipped = _sorted_out(path)
    if not found:
        raise BadInput("{} holds no pictures ({}).{}".format(path, ", ".join(SUFFIXES), _about(skipped)))
    return found


def note_skipped(path: Path) -> None:
    """Names what `pictures_in` passes over, and the user may have meant."""
    found, skipped = _sorted_out(path) if path.is_dir() else ([], [])
    if found and skipped:
        note("warning: not all of {} is read.{}".format(path, _about(skipped)))


def _sorted_out(folder: Path) -> Tuple[List[Path], List[Path]]:
    entries = sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() != "thumbs.db")
    readable = set(SUFFIXES) | _decodable(_RARER_SUFFIXES & {path.suffix.lower() for path in entries})
    found: List[Path] = []
    skipped: List[Path] = []
    for path in entries:
        if path.suffix.lower() not in _NO_PICTURES:
            (found if path.suffix.lower() in readable and not path.is_dir() else skipped).append(path)
    return found, skipped


def _decodable(suffixes: Set[str]) -> Set[str]:
    if not (suffixes and has_pillow()):
        return set()
    from PIL import Image

    Image.init()
    return suffixes & set(Image.EXTENSION)


def _about(skipped: List[Path]) -> str:
    if not skipped:
        return ""
    first_of_each_kind = {path.suffix.lower(): path for path in reversed(skipped)}.values()
    shown = skipped if len(skipped) <= _MOST_NAMED else sorted(first_of_each_kind)[: 2 * _MOST_NAMED]
    names = ", ".join(path.name + "/" * path.is_dir() for path in shown)
    more = " and {} more".format(len(skipped) - len(shown)) if len(skipped) > len(shown) else ""
    return " Skipped: {}{}. Save such pictures as JPEG or PNG, and name a sub-folder or video itself.".format(
        names, more
    )


@contextlib.contextmanager
def _decoding(name: object) -> Iterator[None]:
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except BadInput:
        raise
    except (_TooLarge, getattr(Image, "DecompressionBombError", _TooLarge)):
        raise _too_large(name) from None
    except Exception as error:  # decoders raise all sorts
        raise _unreadable(name, str(error)) from None


def _upright_rgb(image: Any, name: object) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise _TooLarge
    turn = _EXIF_TURNS.get(_orientation(image))
    if turn is not None:
        image = image.transpose(turn)
    if image.mode == "F" or image.mode.startswith("I"):  # which `convert` would clip
        return np.repeat(_eight_bits(np.asarray(image), name)[..., None], 3, axis=2)
    return np.array(image.convert("RGB"))


def _orientation(image: Any) -> Any:
    if hasattr(image, "getexif"):
        return None if image.format == "TIFF" else image.getexif().get(_EXIF_ORIENTATION)  # it turns those itself
    from PIL import JpegImagePlugin

    # Pillow 5, as on JetPack 4. A converted image has lost its `_getexif`, but not the data.
    tags = getattr(image, "tag_v2", None) or JpegImagePlugin._getexif(image)
    return (tags or {}).get(_EXIF_ORIENTATION)


def _eight_bits(values: np.ndarray, name: object) -> np.ndarray:
    """Deeper pixels do not say which value is white, so they must fill enough of a usual range to show it."""
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind != "f":
        if low >= 0 and (high <= 255 or 4096 <= high <= 65535):
            return (values if high <= 255 else values >> 8).astype(np.uint8)
    else:
        for white, dimmest in ((1, 0), (255, 16)):
            if low >= -0.25 * white and dimmest <= high <= 1.25 * white:  # resizing overshoots a little
                return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)
    raise BadInput(
        "{} holds values from {:g} to {:g}, which does not show what white is. Scale it to 8 bits, 0 to 255.".format(
            name, low, high
        )
    )


def _with_opencv(path: Path) -> np.ndarray:
    cv2 = opencv.module()
    try:
        with opencv.file_name(str(path)) as name:
            picture = cv2.imread(name, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        picture = None
    if picture is None:
        raise _unreadable(path, "OpenCV cannot decode it")
    if picture.shape[0] * picture.shape[1] > MAX_PIXELS:
        raise _too_large(path)
    if picture.dtype != np.uint8:
        picture = _eight_bits(picture, path)
    return np.dstack([picture] * 3) if picture.ndim == 2 else np.ascontiguousarray(picture[..., 2::-1])


def _too_large(name: object) -> BadInput:
    return BadInput("{} is too large: the limit is 80 million pixels. Scale it down.".format(name))


def _unreadable(name: object, reason: str) -> BadInput:
    return BadInput("{} cannot be read as a picture ({}). Save it again as a JPEG or PNG.".format(name, reason))
