"""Judges the NMS inside a graph on the very boxes that it was given, which tells its faults from the network's."""

from typing import Optional

import numpy as np

from ...core.bundle.graph_outputs import Tensors, as_emitted, chosen_by_graph
from ...core.bundle.manifest import Batch
from ...core.comparing import scenes
from ...core.comparing.matching import judge, sure_above
from ...core.comparing.tolerances import COPIED, COPIED_AS_HALF
from ...core.spec import Selection
from ...core.steps.selecting import Candidates
from ..runtime.pipeline import Network

CANDIDATES = 1024  # every form considers at least this many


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
