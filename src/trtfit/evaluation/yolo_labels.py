"""Reads a data set in Ultralytics' layout, a `data.yaml` and a text file of labels for each picture, as COCO's."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.errors import BadInput
from ..core.pictures import pictures_in, read_picture
from ..sources import label_formats
from ..sources.text import read_text

MAX_MEGABYTES = 16  # of a label file, or of a list of pictures
_BODY_IN_BOX = 0.53  # the share of its box that a person covers in COCO; keypoints are judged by that area


def as_coco(file: Path, text: str, split: str, limit: int | None) -> dict[str, Any]:
    """File names are absolute."""
    try:
        names = label_formats.parse(text)
        settings = yaml.load(text, yaml.BaseLoader)
        count, size = map(int, settings.get("kpt_shape") or (0, 2))
        if size not in (2, 3) or count < 0:
            raise ValueError("kpt_shape is not [points, 2 or 3]")
        places = settings.get(split) or []
        paths = [
            path
            for place in ([places] if isinstance(places, str) else places)
            for path in _pictures(file, settings.get("path", ""), place)
        ]
    except (ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise BadInput(f"{file} is neither COCO annotations nor a data.yaml with names and {split}: {error}.") from None
    if not paths:
        raise BadInput(f"{file} lists no pictures under {split!r}. Name another part with --split.")
    names = dict(enumerate(names)) if isinstance(names, list) else names
    images, annotations = [], []
    for number, path in enumerate(paths[:limit], 1):
        height, width = read_picture(path).shape[:2]
        images.append({"id": number, "file_name": str(path), "width": width, "height": height})
        labels = _labels_of(path)
        lines = read_text(labels, "label file", MAX_MEGABYTES).split("\n") if labels.exists() else []
        for at, line in enumerate(lines, 1):
            try:
                annotations += (
                    [{"image_id": number, **_object(line, names, (count, size), width, height)}] if line.strip() else []
                )
            except ValueError as error:
                raise BadInput(f"{labels}, line {at}, is no YOLO label: {error}. Mend it, or remove it.") from None
    categories = [{"id": number, "name": name} for number, name in names.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def _pictures(file: Path, root: str, place: str) -> list[Path]:
    """A folder, or a list. Roboflow writes a ../ too many, and `path` is often that of another machine."""
    place, home = place.replace("\\", "/"), file.absolute().parent
    tried = [
        base / each for base in (home / root, home, home.parent / root) for each in (place, place.removeprefix("../"))
    ]
    found = next((path for path in tried if path.exists()), None)
    if found is None:
        raise BadInput(f"{file} names the pictures {place!r}, and {tried[0]} does not exist. Mend its `path`.")
    if found.is_dir():
        return pictures_in(found)
    lines = read_text(found, "list of pictures", MAX_MEGABYTES).split("\n")
    return [found.parent / line.strip() for line in lines if line.strip()]


def _labels_of(picture: Path) -> Path:
    folder, separator, rest = str(picture).rpartition("/images/")
    return Path(f"{folder}/labels/{rest}" if separator else rest).with_suffix(".txt")


def _object(line: str, names: dict[int, str], points: tuple[int, int], width: int, height: int) -> dict[str, Any]:
    """A class, and then in fractions a box, a box with keypoints, or a polygon."""
    category, *rest = map(float, line.split())
    numbers, (count, size) = np.array(rest), points
    if category not in names:
        raise ValueError(f"the class {category:g} is not among the names")
    is_box = len(numbers) == 4 + count * size
    if not is_box and (count or len(numbers) < 6 or len(numbers) % 2):
        raise ValueError(f"it has {len(numbers)} numbers behind its class, where a box has {4 + count * size}")
    if not np.isfinite(numbers).all() or np.abs(numbers[:4] if is_box else numbers).max() > 1.5:
        raise ValueError("its numbers are not fractions of the picture")
    found: dict[str, Any] = {"category_id": int(category)}
    if not is_box:
        polygon = numbers.reshape(-1, 2) * (width, height)
        start, sides = polygon.min(axis=0), np.ptp(polygon, axis=0)
        return found | {"bbox": [*start, *sides], "segmentation": [polygon.ravel().tolist()]}
    centre, sides = numbers[:4].reshape(2, 2) * (width, height)
    found["bbox"] = [*(centre - sides / 2), *sides]
    if count:
        listed = numbers[4:].reshape(count, size)
        shown = listed[:, 2:] if size == 3 else (listed >= 0).all(axis=1, keepdims=True)
        found["keypoints"] = np.hstack([listed[:, :2] * (width, height), shown]).ravel().tolist()
        found["area"] = _BODY_IN_BOX * sides.prod()
    return found
