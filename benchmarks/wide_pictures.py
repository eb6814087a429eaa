"""Cuts a COCO set's landscape pictures to 16:9, with their boxes, so that `trtfit eval` can score `--size 640x384`.

python benchmarks/wide_pictures.py ANNOTATIONS IMAGES OUT
"""

import json
import sys
from pathlib import Path

from PIL import Image

LEAST_LEFT = 0.5  # a box that keeps less of its height counts as a crowd, which is neither hit nor missed


def main(annotations: Path, images: Path, out: Path) -> None:
    data, tops = json.loads(annotations.read_text()), {}
    out.mkdir(parents=True, exist_ok=True)
    data["images"] = [one for one in data["images"] if one["width"] / one["height"] > 1]
    for one in data["images"]:
        height = min(one["width"] * 9 // 16, one["height"])
        top, name = (one["height"] - height) // 2, Path(one["file_name"]).with_suffix(".png").name
        Image.open(images / one["file_name"]).crop((0, top, one["width"], top + height)).save(out / name)
        one.update(file_name=name, height=height)
        tops[one["id"]] = top, height
    kept = []
    for one in (one for one in data["annotations"] if one["image_id"] in tops):
        (top, limit), (x, y, width, height) = tops[one["image_id"]], one["bbox"]
        start, end = max(y - top, 0), min(y + height - top, limit)
        crowd = int(one["iscrowd"] or end - start < LEAST_LEFT * height)
        kept += [dict(one, bbox=[x, start, width, end - start], iscrowd=crowd)] * (end > start)
    (out / "annotations.json").write_text(json.dumps(dict(data, annotations=kept)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
