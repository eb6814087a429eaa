"""The detections of a bundle, or of its original, on a data set's pictures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .. import sources
from ..core.bundle import HEAD_FILE, Bundle
from ..core.errors import BadInput
from ..core.pictures import read_picture
from ..core.results import with_something_shown
from ..core.spec import Detection
from ..core.steps.selecting import Candidates
from ..sources.hints import Hints
from ..sources.lifted import Lifted
from ..verify.detections import ask_original
from ..verify.extras import detections_of
from ..verify.recorded import read_recording

_AT_ONCE = 25  # an original may need a process of its own for each call


def of_original(
    model: Path, bundle: Bundle, paths: Sequence[Path], threshold: float, trust: bool = False
) -> Iterator[list[Detection]]:
    manifest = bundle.manifest
    assert manifest.input and manifest.selection and manifest.classes
    lifted = sources.read(model, _hints(bundle), trust)
    if not isinstance(lifted, Lifted) or lifted.detector.classes.ids != manifest.classes.ids:
        raise BadInput(f"{model} is not the model of this bundle, which was made from {manifest.source}.")
    lifted = lifted.at_own_size or lifted
    selection, size = manifest.selection._replace(score_threshold=threshold), lifted.original.picture_size
    for start in range(0, len(paths), _AT_ONCE):
        pictures = [read_picture(path) for path in paths[start : start + _AT_ONCE]]
        given = [
            np.asarray(Image.fromarray(each).resize(size, Image.Resampling.BILINEAR)) if size else each
            for each in pictures
        ]
        cases = ask_original(lifted, {str(index): each for index, each in enumerate(given)}, selection)
        for picture, case in zip(pictures, cases, strict=True):
            height, width = case.picture.shape[:2]
            ratios = [picture.shape[1] / width, picture.shape[0] / height] * 2
            table, carried = Candidates(*case.answer[:2]), case.answer.carried if manifest.extras else None
            found = with_something_shown(detections_of(lifted.detector, table, carried, case.expected, case.size))
            yield [each._replace(box=tuple(np.multiply(each.box, ratios).tolist())) for each in found]


def _hints(bundle: Bundle) -> Hints:
    hints: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in bundle.manifest.hints.items()
    }
    if HEAD_FILE in bundle.manifest.hashes:  # the user's own may have moved or changed
        hints["head"] = str(bundle.checked(HEAD_FILE))
    try:
        if not isinstance(hints.get("head", ""), str):
            raise TypeError("head is no name")
        return Hints(**hints)
    except (TypeError, BadInput) as error:
        raise BadInput(f"the hints in manifest.json are damaged ({error}). Convert again.") from None


def recorded(file: Path, paths: Sequence[Path]) -> list[list[Detection]]:
    """From what `trtfit run --json` printed, on a board perhaps."""
    by_name = read_recording(file).by_picture
    for path in paths:
        if path.name not in by_name:
            raise BadInput(f"{file} has no line for {path.name}. Run the bundle on all of the data set's pictures.")
    return [by_name[path.name] for path in paths]
