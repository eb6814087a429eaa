"""A data set's annotations, and scoring against them with pycocotools."""

import contextlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import BadInput
from ..core.results import bits_of, corners
from ..core.spec import KEYPOINTS, MASKS, ROTATED, Classes, Detection, Extras
from ..sources.text import read_text
from ..verify.recorded import finite
from . import yolo_labels
from .categories import match

MAX_MEGABYTES = 1024
_COCO_POINTS = 17
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError)


class Score(NamedTuple):
    """In points."""

    map: float  # over IoU 0.5 to 0.95
    map50: float


class Dataset:
    def __init__(self, annotations: Path, limit: int | None, split: str = "val") -> None:
        from pycocotools.coco import COCO

        text = read_text(annotations, "file of annotations", MAX_MEGABYTES)
        self.has_paths = not text.lstrip().startswith(("{", "["))  # a data.yaml says where its pictures are
        self._truth = COCO()
        try:
            read = yolo_labels.as_coco(annotations, text, split, limit) if self.has_paths else json.loads(text)
            self._truth.dataset = document = {"info": {}, **read}
            document["annotations"] = [_tidied(*each) for each in enumerate(document["annotations"], 1)]
            with contextlib.redirect_stdout(io.StringIO()):
                self._truth.createIndex()
            self.files: dict[int, str] = {image["id"]: str(image["file_name"]) for image in document["images"][:limit]}
            self._categories = {each["id"]: str(each["name"]) for each in document["categories"]}
            self._objects = [each for image in self.files for each in self._truth.imgToAnns[image]]
            self._annotated = {each["category_id"] for each in self._objects}
        except _DAMAGE as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise BadInput(
                f"{annotations} is not a COCO annotation file ({problem}). Give one with images, annotations and "
                "categories, such as instances_val2017.json; or a data.yaml."
            ) from None
        if not self._annotated:
            raise BadInput(f"{annotations} marks no object in the pictures to evaluate. Give annotated ones.")

    def can_score(self, layout: Extras, categories: Mapping[int, int]) -> bool:
        """Whether every object of those categories is annotated with such extras. A rotated box needs an outline."""
        objects = [each for each in self._objects if each["category_id"] in categories.values()]
        if layout.kind == KEYPOINTS:
            return all(len(each.get("keypoints") or ()) == layout.width // layout.point_size * 3 for each in objects)
        return all(each.get("segmentation") for each in objects)

    def categories_of(self, classes: Classes) -> tuple[dict[int, int], str]:
        """The category of each class id, and how that was decided."""
        return match(classes, self._categories, self._annotated)

    def left_out(self, categories: Mapping[int, int]) -> list[str]:
        """The names of the categories that have objects in the pictures, but no class."""
        unscored = self._annotated - set(categories.values())
        return [name for number, name in self._categories.items() if number in unscored]

    def score(
        self, detections: Iterable[Sequence[Detection]], categories: Mapping[int, int], extras: str | None = None
    ) -> dict[str, Score]:
        """Under "boxes", and under the kind of `extras`. `detections` are those of `files`, in order."""
        boxes, others = [], []
        for image, found in zip(self.files, detections, strict=True):
            for one in (one for one in found if one.class_id in categories):
                (x1, y1, x2, y2), result = (
                    one.box,
                    {"image_id": image, "category_id": categories[one.class_id], "score": one.score},
                )
                boxes.append(result | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
                if extras:
                    others.append(result | self._extras(one, extras, image))
        scores = {"boxes": self._evaluated(boxes, categories, "bbox")}
        if extras:
            scores[extras] = self._evaluated(others, categories, "keypoints" if extras == KEYPOINTS else "segm")
        return scores

    def _extras(self, one: Detection, kind: str, image: int) -> dict[str, Any]:
        from pycocotools import mask

        if kind == KEYPOINTS and one.keypoints is not None:
            return {"keypoints": np.pad(one.keypoints[:, :2], ((0, 0), (0, 1)), constant_values=1).ravel().tolist()}
        if kind == MASKS and (bits := bits_of(one)):
            self._truth.imgs[image].update(height=bits.size[0], width=bits.size[1])
            return {"segmentation": mask.encode(bits.paint(np.zeros(bits.size, np.uint8, "F")))}
        if kind == ROTATED and one.rotated_box and (picture := self._truth.imgs[image]).keys() >= {"height", "width"}:
            outline = corners(np.array([one.rotated_box])).clip(-1e5, 1e5).ravel().tolist()
            return {"segmentation": mask.frPyObjects([outline], picture["height"], picture["width"])[0]}
        raise BadInput(f"a detection has no {kind}, or its picture no size. Record them with `trtfit run --json`.")

    def _evaluated(self, results: list[dict[str, Any]], categories: Mapping[int, int], kind: str) -> Score:
        from pycocotools.cocoeval import COCOeval

        if not results:
            return Score(0.0, 0.0)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                evaluation = COCOeval(self._truth, self._truth.loadRes(results), kind)
                evaluation.params.imgIds = list(self.files)
                evaluation.params.catIds = sorted(set(categories.values()))
                if kind == "keypoints" and (count := len(results[0]["keypoints"]) // 3) != _COCO_POINTS:
                    evaluation.params.kpt_oks_sigmas = np.full(count, 1 / count)  # as Ultralytics does
                evaluation.evaluate()
                evaluation.accumulate()
                evaluation.summarize()
        except Exception as error:  # pycocotools raises bare ones at an outline that it cannot read
            raise BadInput(
                f"pycocotools cannot score these annotations as {kind!r}: {error!r:.200}. Mend them."
            ) from None
        return Score(*(100 * max(float(value), 0) for value in evaluation.stats[:2]))


def _tidied(number: int, annotation: dict[str, Any]) -> dict[str, Any]:
    """Labelling tools leave fields out, and count from 0, an id that pycocotools takes for "no match"."""
    try:
        box = finite(annotation["bbox"], 4)
        area, crowd = finite([annotation.get("area", box[2] * box[3]), annotation.get("iscrowd", 0)], 2)
    except (ValueError, TypeError):
        raise ValueError(f"the bbox, area or iscrowd of annotation {number} is not made of numbers") from None
    shown = sum(flag > 0 for flag in (annotation.get("keypoints") or [])[2::3])
    return {"num_keypoints": shown, **annotation, "id": number, "bbox": box, "area": area, "iscrowd": int(crowd)}
