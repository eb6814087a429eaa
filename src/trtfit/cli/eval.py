"""`trtfit eval`."""

import argparse
import importlib.util
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..board.commands import arguments
from ..core.console import note, say
from ..core.errors import BadInput

_THRESHOLD = 0.001
_MOST_NAMED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path)
    add("--annotations", type=Path, required=True, metavar="FILE", help="COCO's JSON, or a data.yaml with YOLO labels")
    add("--images", type=Path, metavar="DIR", help="the folder of the pictures, for COCO's JSON")
    add("--split", default="val", help="the part of a data.yaml (default: val)")
    add("--original", type=Path, metavar="MODEL", help="the model that the bundle was made from, to score beside it")
    add(
        "--detections",
        type=Path,
        metavar="FILE",
        help="score what `run --json` printed on the board, instead of running",
    )
    arguments.add_loading(parser, threshold=str(_THRESHOLD))
    parser.set_defaults(threshold=_THRESHOLD)
    add("--trust", action="store_true", help="let an original that is a checkpoint run its code")
    add("--limit", type=arguments.positive, metavar="N", help="only the first N pictures")
    add("--json", action="store_true")


def main(args: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("pycocotools", "tqdm"))):
        raise BadInput('eval needs its extra. In trtfit\'s folder: pip install ".[eval]"')
    if not 0 <= args.threshold < 1:
        raise BadInput("--threshold is from 0 to under 1.")
    from tqdm import tqdm

    from ..board.api import load, open_detector_bundle
    from ..core.spec import Detection
    from ..evaluation import contestants
    from ..evaluation.coco import Dataset, Score

    bundle = open_detector_bundle(args.bundle)
    manifest = bundle.manifest
    assert manifest.classes
    dataset = Dataset(args.annotations, args.limit, args.split)
    if args.images is None and not dataset.has_paths:
        raise BadInput("COCO's annotations do not say where their pictures are. Give the folder with --images.")
    categories, matched_by = dataset.categories_of(manifest.classes)
    paths = [(args.images or Path()) / name for name in dataset.files.values()]
    for path in [*paths, *filter(None, [args.original])]:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Check --images and --original.")
    note(f"{len(paths)} pictures; {len(categories)} classes, matched with the categories by {matched_by}.")
    left_out = dataset.left_out(categories)
    if left_out:
        unused = [name for number, name in zip(*manifest.classes, strict=True) if number not in categories]
        note(
            f"warning: no class is called {_listed(left_out)}, so the score leaves those objects out."
            + (f" No category is called {_listed(unused)}. Spell a pair alike to score it." if unused else "")
        )
    extras = manifest.extras.kind if manifest.extras and dataset.can_score(manifest.extras, categories) else None
    if manifest.extras and not extras:
        note(f"warning: the annotations lack this model's {manifest.extras.kind}, so only boxes are scored.")
    scores: dict[str, dict[str, Score]] = {}

    def score(name: str, detections: Iterable[list[Detection]]) -> None:
        shown = tqdm(detections, desc=name, total=len(paths), unit="picture", leave=False, disable=None)
        scores[name] = dataset.score(shown, categories, extras)

    if args.original:
        score("original", contestants.of_original(args.original, bundle, paths, args.threshold, args.trust))
    if args.detections:
        score("recorded", contestants.recorded(args.detections, paths))
    else:
        with load(args.bundle, backend=args.backend, precision=args.precision, threshold=args.threshold) as detect:
            score(f"{detect.backend} {detect.precision}", map(detect, paths))

    if args.json:
        points = {name: _as_json(each) for name, each in scores.items()}
        say(json.dumps({"pictures": len(paths), "scores": points, "matched_by": matched_by, "left_out": left_out}))
        return 0
    for kind in filter(None, ["boxes", extras]):
        say(f"{kind if extras else '':18}  {'mAP':>6}  {'mAP50':>6}")
        for name, each in ((name, by_kind[kind]) for name, by_kind in scores.items()):
            compared = args.original and name != "original"
            change = f"  ({each.map - scores['original'][kind].map:+.2f})" if compared else ""
            say(f"{name:18}  {each.map:6.2f}  {each.map50:6.2f}{change}")
    if not args.original:
        note(f"To score the original beside it, add --original with the path of {manifest.source}.")
    return 0


def _as_json(scores: dict[str, Any]) -> dict[str, Any]:
    """The boxes' figures, and beside them an object for any extras."""
    others = {kind.replace(" ", "_"): each._asdict() for kind, each in scores.items() if kind != "boxes"}
    return {**scores["boxes"]._asdict(), **others}


def _listed(names: list[str]) -> str:
    more = f" or {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
