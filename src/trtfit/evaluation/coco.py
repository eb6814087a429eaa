"""A COCO annotation file, and scoring against it with pycocotools."""

import contextlib
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import BadInput
from ..core.spec import Classes, Detection
from ..verify.recorded import finite
from .categories import match

MAX_BYTES = 1 << 30


class Score(NamedTuple):
    """In points."""

    map: float  # over IoU 0.5 to 0.95
    map50: float


class Dataset:
    def __init__(self, annotations: Path, limit: int | None) -> None:
        from pycocotools.coco import COCO

        if annotations.stat().st_size > MAX_BYTES:
            raise BadInput(f"{annotations} is over 1 GB. Evaluate on a part of the data set.")
        self._truth = COCO()
        try:
            self._truth.dataset = document = {"info": {}, **json.loads(annotations.read_bytes())}
            document["annotations"] = [_tidied(*each) for each in enumerate(document["annotations"], 1)]
            with contextlib.redirect_stdout(io.StringIO()):
                self._truth.createIndex()
            self.files: dict[int, str] = {image["id"]: str(image["file_name"]) for image in document["images"][:limit]}
            self._categories = {each["id"]: str(each["name"]) for each in document["categories"]}
            self._annotated = {each["category_id"] for image in self.files for each in self._truth.imgToAnns[image]}
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise BadInput(
                f"{annotations} is not a COCO annotation file ({problem}). Give one with images, annotations and "
                "categories, such as instances_val2017.json."
            ) from None
        if not self._annotated:
            raise BadInput(f"{annotations} marks no object in the pictures to evaluate. Give annotated ones.")

    def categories_of(self, classes: Classes) -> tuple[dict[int, int], str]:
        """The category of each class id, and how that was decided."""
        return match(classes, self._categories, self._annotated)

    def left_out(self, categories: Mapping[int, int]) -> list[str]:
        """The names of the categories that have objects in the pictures, but no class."""
        unscored = self._annotated - set(categories.values())
        return [name for number, name in self._categories.items() if number in unscored]

    def score(self, detections: Mapping[int, Sequence[Detection]], categories: Mapping[int, int]) -> Score:
        from pycocotools.cocoeval import COCOeval

        results = [
            {"image_id": image, "category_id": categories[class_id], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
            for image, found in detections.items()
            for (x1, y1, x2, y2), score, class_id, _ in found
            if class_id in categories
        ]
        if not results:
            return Score(0.0, 0.0)
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._truth, self._truth.loadRes(results), "bbox")
            evaluation.params.imgIds = list(self.files)
            evaluation.params.catIds = sorted(set(categories.values()))
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return Score(*(100 * max(float(value), 0) for value in evaluation.stats[:2]))


def _tidied(number: int, annotation: dict[str, Any]) -> dict[str, Any]:
    """Labelling tools leave fields out, and count from 0, an id that pycocotools takes for "no match"."""
    try:
        box = finite(annotation["bbox"], 4)
        area, crowd = finite([annotation.get("area", box[2] * box[3]), annotation.get("iscrowd", 0)], 2)
    except (ValueError, TypeError):
        raise ValueError(f"the bbox, area or iscrowd of annotation {number} is not made of numbers") from None
    return {**annotation, "id": number, "bbox": box, "area": area, "iscrowd": int(crowd)}
