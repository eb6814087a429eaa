"""The threshold and the classes that one call asks for."""

import difflib
import numbers
from typing import Any, FrozenSet, List, NamedTuple, Optional

import numpy as np

from ...core.bundle.manifest import Manifest
from ...core.errors import BadInput
from ...core.results import Arrays, with_something_shown
from ...core.spec import MASKS, Classes, Detection, Selection


class Wishes(NamedTuple):
    """A higher threshold only drops the weakest, so it is applied afterwards. A lower one changes the selection."""

    selection: Optional[Selection] = None  # for the pipeline; None leaves it as it is
    above: float = 0.0
    class_ids: Optional[FrozenSet[int]] = None
    has_masks: bool = False

    def applied(self, found: List[Detection]) -> List[Detection]:
        if self.above or self.class_ids is not None:
            ids = self.class_ids
            found = [one for one in found if one.score > self.above and (ids is None or one.class_id in ids)]
        return with_something_shown(found) if self.has_masks else found

    def applied_to_arrays(self, found: Arrays) -> Arrays:
        wanted = found.scores > self.above
        if self.class_ids is not None:
            wanted &= np.isin(found.class_ids, list(self.class_ids))
        return found if wanted.all() else found[wanted]


def usual(manifest: Manifest, selection: Selection) -> Wishes:
    return Wishes(selection, has_masks=bool(manifest.extras and manifest.extras.kind == MASKS))


def changed(wishes: Wishes, known: Classes, threshold: Any, classes: Any) -> Wishes:
    assert wishes.selection
    if threshold is not None:
        threshold = checked_threshold(threshold)
        if threshold < wishes.selection.score_threshold:
            wishes = wishes._replace(selection=wishes.selection._replace(score_threshold=threshold))
        else:
            wishes = wishes._replace(above=float(np.float32(threshold)))
    return wishes if classes is None else wishes._replace(class_ids=class_ids(known, classes))


def checked_threshold(threshold: Any) -> float:
    if not (isinstance(threshold, numbers.Real) and 0 <= float(threshold) <= 1):
        raise BadInput("the threshold is a score from 0 to 1, not {!r}.".format(threshold))
    return float(threshold)


def class_ids(known: Classes, wanted: Any) -> FrozenSet[int]:
    """Each is a label or a class id. Text is a label if one is spelt so, in any letter case."""
    ids: List[int] = []
    for one in [wanted] if isinstance(wanted, str) or not hasattr(wanted, "__iter__") else wanted:
        text = str(one).strip()
        named = [number for number, name in zip(*known) if name == text]
        named = named or [number for number, name in zip(*known) if name.strip().casefold() == text.casefold()]
        matching = (named if isinstance(one, str) else []) or [number for number in known.ids if str(number) == text]
        if not matching:
            near = difflib.get_close_matches(text, known.names, 3) or known.names[:5]
            raise BadInput(
                "this model has no class {!r}. Give labels, such as {}, or class ids from {} to {}.".format(
                    one, ", ".join(map(repr, near)), min(known.ids), max(known.ids)
                )
            )
        ids += matching
    return frozenset(ids)
