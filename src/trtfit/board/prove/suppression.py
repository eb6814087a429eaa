"""Judges the NMS inside a graph on the very boxes that it was given, which tells its faults from the network's."""

from typing import Optional

import numpy as np

from .. import scenes
from ..manifest import PLUGIN_FORMS, Batch
from ..matching import Candidates, judge, sure_above
from ..runtime.pipeline import Network, Tensors, chosen_by_graph
from ..spec import Selection
from ..tolerances import COPIED, COPIED_AS_HALF

CANDIDATES = 1024  # every form considers at least this many


def as_emitted(selection: Selection, form: str) -> Selection:
    """What that form does by itself. A plugin has no cap for a class: the runtime applies it afterwards."""
    return selection._replace(max_per_class=selection.max_detections) if form in PLUGIN_FORMS else selection


def in_graph(outputs: Tensors, item: int, selection: Selection, form: str, precision: str) -> Optional[str]:
    """`outputs` go by role, and hold the boxes and scores before NMS too."""
    selection, given = as_emitted(selection, form), Candidates(outputs["boxes"][item], outputs["scores"][item])
    # With the threshold off, so that scores which come out too low are seen, not hidden.
    found = chosen_by_graph(outputs, item, selection._replace(score_threshold=-np.inf))
    tolerance = COPIED if precision == "fp32" else COPIED_AS_HALF
    problem = judge(given, found, selection, tolerance, floor=sure_above(given.scores, selection, CANDIDATES))
    return problem and "its NMS is wrong: " + problem


def stage(run: Network, shape: tuple, batch: Batch, selection: Selection, form: str, precision: str) -> Optional[str]:
    """Tries the NMS alone on made-up scenes. `shape` is that of the scores."""
    for boxes, scores in scenes.batches(selection, shape[2], shape[1], CANDIDATES - 8, batch.max):
        inputs = {"boxes": boxes, "scores": scores}
        outputs = dict(run(inputs), **inputs)
        outputs["count"] = outputs["num_detections"]
        for item in range(batch.max):
            problem = in_graph(outputs, item, selection, form, precision)
            if problem:
                return problem
    return None
