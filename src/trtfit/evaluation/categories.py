"""Decides which of a data set's categories each class of a model stands for."""

import re
from collections.abc import Mapping

from ..core.errors import BadInput
from ..core.spec import Classes

# Darknet's coco.names spells these as Pascal VOC does.
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def match(classes: Classes, categories: Mapping[int, str], annotated: set[int]) -> tuple[dict[int, int], str]:
    """The category of each class id, and how that was decided. Where any names agree, numbers are not trusted."""
    # Roboflow adds a category with no objects, which may be called like a real one.
    ranked = sorted(categories, key=lambda number: number in annotated)
    named: dict[int, int] = {}
    for spelling in (str.casefold, _plain):
        by_name = {spelling(categories[number]): number for number in ranked}
        for number, name in zip(*classes, strict=True):
            if spelling(name) in by_name:
                named.setdefault(number, by_name[spelling(name)])
    if named:
        return named, "name"
    if len(classes.ids) == len(categories):
        return dict(zip(classes.ids, sorted(categories), strict=True)), "order"
    if set(categories) <= set(classes.ids):
        return {number: number for number in categories}, "id"
    raise BadInput(
        f"the model's {len(classes.ids)} classes cannot be matched with the {len(categories)} categories. Convert it "
        "with --labels that spell the names as the annotations do."
    )


def _plain(name: str) -> str:
    joined = re.sub(r"[\s_-]", "", name.casefold())
    return _SYNONYMS.get(joined, joined)
