"""Draws detections on a picture, with Pillow or else OpenCV."""

import colorsys
import functools
import importlib.util
import io
from pathlib import Path
from typing import Sequence, Tuple

import numpy as np

from . import opencv
from .errors import BadInput
from .files import replacing
from .results import bits_of, corners
from .spec import Detection

_GOLDEN_RATIO = 0.618034  # steps of it keep neighbouring classes' hues far apart
_MAX_CAPTION = 40
_JPEG_QUALITY = 92
_MASK_COVER = 0.45
_FAINT_POINT = 0.5  # a keypoint of less confidence is not drawn
_COCO_JOINTS = 17
_COCO_LIMBS = [(0, 1), (5, 6), (5, 11), (6, 12), (11, 12)]
_COCO_LIMBS += [(joint, joint + 2) for joint in (0, 1, 2, 5, 6, 7, 8, 11, 12, 13, 14)]  # on along the same side


def draw(picture: np.ndarray, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of an RGB picture, with a box, a caption and any extras for each detection."""
    canvas = np.array(picture, np.uint8, order="C")
    height, width = canvas.shape[:2]
    line = max(2, round(max(height, width) / 400))
    boxes = [[max(int(round(edge)), 0) for edge in detection.box] for detection in detections]
    worst_first = list(zip(detections, boxes))[::-1]  # so that the best ends up on top
    for detection, (x1, y1, x2, y2) in worst_first:
        _draw_extras(canvas, detection, line)
        if detection.rotated_box is None:
            inside = canvas[y1:y2, x1:x2]
            inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = _colour(detection.class_id)
    for detection, (x1, y1, _, _) in worst_first:
        ink = _lettering("{} {:.2f}".format(detection.label[:_MAX_CAPTION], detection.score), 6 + 4 * line)
        ink = ink[:height, :width, None]
        left = min(x1, width - ink.shape[1])
        top = y1 - len(ink) if y1 >= len(ink) else y1
        top = min(top, height - len(ink))
        canvas[top : top + len(ink), left : left + ink.shape[1]] = (1 - ink / 255) * _colour(detection.class_id)
    return canvas


def save(picture: np.ndarray, path: Path) -> None:
    """Writes an RGB picture, whole or not at all: as JPEG if the name says so, else as PNG."""
    path = Path(path)
    data = _encode(picture, path.suffix.lower() in (".jpg", ".jpeg"))
    with replacing(path) as file:
        file.write(data)


def _draw_extras(canvas: np.ndarray, detection: Detection, line: int) -> None:
    colour, mask = _colour(detection.class_id), bits_of(detection)
    if mask is not None:
        left, top, right, bottom = mask.place[:4]
        pixels, covered = canvas[top:bottom, left:right], mask.inside()
        pixels[covered] = pixels[covered] * (1 - _MASK_COVER) + np.multiply(colour, _MASK_COVER)
    if detection.rotated_box is not None:
        points = corners(np.array([detection.rotated_box]))[0]
        for start, end in zip(points, np.roll(points, 1, axis=0)):
            _stroke(canvas, start, end, line, colour)
    if detection.keypoints is not None:
        points, clear = detection.keypoints[:, :2], (detection.keypoints[:, 2:] >= _FAINT_POINT).all(axis=1)
        for first, second in _COCO_LIMBS if len(points) == _COCO_JOINTS else ():
            if clear[first] and clear[second]:
                _stroke(canvas, points[first], points[second], line, colour)
        for point in points[clear]:
            _stroke(canvas, point, point, 2 * line, (255, 255, 255))


def _stroke(canvas: np.ndarray, start: np.ndarray, end: np.ndarray, line: int, colour: Tuple[int, ...]) -> None:
    if not np.isfinite([start, end]).all():
        return
    shares = np.linspace(0, 1, int(min(np.abs(end - start).max(), 4 * max(canvas.shape))) + 2)[:, None, None]
    pen = np.indices((line, line)).reshape(2, -1).T - (line - 1) / 2
    xs, ys = np.floor(start + shares * (end - start) + pen).reshape(-1, 2).T
    inside = (xs >= 0) & (xs < canvas.shape[1]) & (ys >= 0) & (ys < canvas.shape[0])
    canvas[ys[inside].astype(int), xs[inside].astype(int)] = colour


def _colour(class_id: int) -> Tuple[int, ...]:
    """Light enough for black lettering."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.3 + class_id * _GOLDEN_RATIO) % 1, 0.65, 1))


@functools.lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> np.ndarray:
    """How much ink covers each pixel of a caption, from 0 to 255."""
    text = " ".join(text.split())
    ink = _pillow_lettering(text, size) if _has_pillow() else _opencv_lettering(text, size)
    return ink[:, : np.flatnonzero(ink.any(axis=0))[-1] + 4]


def _pillow_lettering(text: str, size: int) -> np.ndarray:
    from PIL import Image, ImageDraw, ImageFont

    try:
        font, zoom = ImageFont.load_default(size), 1
    except (TypeError, ImportError):  # before Pillow 10.1 there is one small font, of Latin-1 letters
        font, zoom, size = ImageFont.load_default(), max(1, size // 11), 10
        text = text.encode("latin-1", "replace").decode("latin-1")
    image = Image.new("L", (size * len(text) + 6, size * 5 // 4 + 1))
    ImageDraw.Draw(image).text((3, 0), text, fill=255, font=font)
    return np.asarray(image).repeat(zoom, axis=0).repeat(zoom, axis=1)


def _opencv_lettering(text: str, size: int) -> np.ndarray:
    cv2 = opencv.module()
    ink = np.zeros((size * 5 // 4 + 1, size * len(text) + 6), np.uint8)
    text = text.encode("ascii", "replace").decode()
    cv2.putText(ink, text, (3, size - 1), cv2.FONT_HERSHEY_SIMPLEX, size / 30, (255,), 1 + size // 24, cv2.LINE_AA)
    return ink


def _encode(picture: np.ndarray, as_jpeg: bool) -> bytes:
    if _has_pillow():
        from PIL import Image

        buffer = io.BytesIO()
        Image.fromarray(picture).save(buffer, "JPEG" if as_jpeg else "PNG", quality=_JPEG_QUALITY)
        return buffer.getvalue()
    return bytes(opencv.module().imencode(".jpg" if as_jpeg else ".png", picture[..., ::-1])[1].tobytes())


def _has_pillow() -> bool:
    if importlib.util.find_spec("PIL"):
        return True
    if importlib.util.find_spec("cv2"):
        return False
    raise BadInput("drawing needs Pillow or OpenCV. On a Jetson: sudo apt install python3-pil")
