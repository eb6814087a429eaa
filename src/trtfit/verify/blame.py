"""Says at which step two answers part, once they are known to differ."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ..core.comparing.row_by_row import before_nms
from ..core.comparing.tolerances import SAME
from ..core.steps.gathering import Chosen
from ..core.steps.selecting import Candidates
from ..detector.head import in_numpy
from ..graph.edit import cut, reads
from ..graph.evaluate import CannotRun, Session
from ..lower.network import DECODE_PREFIX
from ..sources.lifted import Lifted

INPUT, NETWORK, DECODE, SELECT, GATHER = "Input", "Network", "Decode", "Select", "Gather"


def before_select(
    lifted: Lifted,
    picture: np.ndarray,
    model: ir.Model,
    table: Sequence[ir.Value],
    feeds: dict[str, np.ndarray],
    item: int,
) -> str:
    """`model` gives a wrong `table` for that item of its feeds.

    One decoder reads its network's tensors and the original's. If it makes the same of both, the network is right.
    """
    try:
        theirs = lifted.original.network_outputs(picture)
        ours = Session(cut(model, list(model.graph.inputs), _decoded_from(table)))(feeds)
    except CannotRun:
        return f"{NETWORK} or {DECODE}"
    head, batch = lifted.detector.head, len(next(iter(feeds.values())))
    theirs = [data.ravel()[: math.prod(head.shapes[name])] for name, data in zip(head.outputs, theirs, strict=True)]
    ours = [data.reshape(batch, -1)[item] for data in ours]
    nearest = [_nearest(data, ours) for data in theirs]
    return NETWORK if before_nms(in_numpy.decode(head, theirs), in_numpy.decode(head, nearest), SAME) else DECODE


def after_decode(given: Candidates, found: Chosen, rows: np.ndarray | None) -> str:
    """`found` is a wrong choice from `given`. A plugin does both steps, and does not tell its `rows`."""
    if rows is None:
        return f"{SELECT} or {GATHER}"
    rows = rows[: len(found.scores)]
    inside = len(rows) == len(found.scores) and ((rows >= 0) & (rows < len(given.boxes))).all()
    return GATHER if inside and not np.array_equal(found.boxes, given.boxes[rows], equal_nan=True) else SELECT


def _decoded_from(table: Sequence[ir.Value]) -> list[ir.Value]:
    """The network's outputs, which may have been renamed, and come in no order."""
    found, pending = {}, list(table)
    while pending:
        value = pending.pop()
        if node := value.producer():
            found[value] = not (node.name or "").startswith(DECODE_PREFIX)
            pending += [each for each in reads(node) if each not in found and not found[value]]
    return [value for value, is_raw in found.items() if is_raw]


def _nearest(wanted: np.ndarray, tensors: Sequence[np.ndarray]) -> np.ndarray:
    alike = [data for data in tensors if data.size == wanted.size]
    return min(
        alike, key=lambda data: np.nan_to_num(np.abs(data - wanted)).mean(), default=np.full_like(wanted, np.nan)
    )
