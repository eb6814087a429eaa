"""`report.html`: one page that needs no other file, with what was found, changed and proved."""

import base64
import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from PIL import Image

from ..core.bundle.manifest import Manifest
from ..core.draw import draw
from ..core.spec import Detection

_MAX_SIDE = 640
_MAX_PICTURES = 6


class Comparison(NamedTuple):
    name: str
    picture: np.ndarray
    original: list[Detection]
    result: list[Detection]


def write_report(folder: Path, manifest: Manifest, comparisons: Sequence[Comparison]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = sorted(comparisons, key=lambda comparison: not comparison.original)[:_MAX_PICTURES]
    page = environment.get_template("report.html").render(
        manifest=manifest, comparisons=shown, total=len(comparisons), drawn=_drawn, side_by_side=zip_longest
    )
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _drawn(picture: np.ndarray, detections: Sequence[Detection]) -> str:
    """The picture with its detections, as a data URL."""
    image, buffer = Image.fromarray(draw(picture, detections)), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(buffer, "JPEG", quality=82)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
