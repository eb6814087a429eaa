"""What a detector needs around its network: how pictures go in, and how detections are chosen and named."""

from typing import NamedTuple, Optional, Tuple

Triple = Tuple[float, float, float]
CHANNELS = ("rgb", "bgr")
FITS = ("stretch", "letterbox", "corner")
INTERPOLATIONS = ("bilinear", "nearest", "bicubic")
SAMPLINGS = ("half_pixel", "asymmetric", "align_corners")


class InputSpec(NamedTuple):
    """How a picture becomes the network's input.

    The runtime resizes and pads RGB pixels. `channels`, `scale` and `offset` are applied inside the emitted graph.
    """

    width: int
    height: int
    channels: str = "rgb"  # or "bgr"
    scale: Triple = (1.0, 1.0, 1.0)  # network value = pixel * scale + offset, in the order of `channels`
    offset: Triple = (0.0, 0.0, 0.0)
    fit: str = "stretch"  # or keep the aspect: "letterbox" (centred), "corner" (padded right and below)
    fill: Triple = (0.0, 0.0, 0.0)  # the padding, as RGB pixels
    interpolation: str = "bilinear"  # or "nearest", "bicubic"
    sampling: str = "half_pixel"  # or "asymmetric" (TensorFlow's legacy grid), "align_corners"
    whole_pixels: bool = False  # round after resizing, as 8-bit picture libraries do
    antialias: bool = False  # Pillow's bilinear filter, which widens as the picture shrinks
    truncate: bool = False  # where the aspect is kept, the new size is rounded down; boxes go back by the exact ratio


class Selection(NamedTuple):
    """How detections are chosen from every box's class scores."""

    score_threshold: float  # a candidate's score is above this
    iou_threshold: Optional[float]  # a box is suppressed above this overlap; None for heads that need no NMS
    max_detections: int = 100
    max_per_class: int = 100
    best_class_only: bool = False  # else a box is a candidate once for every class
    class_agnostic: bool = False  # boxes of different classes suppress each other


class Classes(NamedTuple):
    """The source model's id and the name of each score column. The background has no column."""

    ids: Tuple[int, ...]
    names: Tuple[str, ...]


class Detection(NamedTuple):
    """One object. The box is x1, y1, x2, y2 in the picture's own pixels, clipped to it."""

    box: Tuple[float, float, float, float]
    score: float
    class_id: int
    label: str
