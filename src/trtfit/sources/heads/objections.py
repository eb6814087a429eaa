"""Tries a head's description on made-up outputs of the model's last layers, for mistakes that the graph shows.

A description that passes may still be wrong: anchors and variances leave no trace in the graph.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...detector.head import in_numpy
from ...detector.head.binding import BoundHead, Misfit
from ...detector.head.description import Keypoints, Objectness, Scores
from .cells import grid_of
from .tail import Tail, Values

_SLACK = 1e-4


def check_against_graph(head: BoundHead, tail: Tail) -> None:
    """Raises `Misfit`. The tail's outputs are the head's."""
    for field, source in head.description.sources.items():
        if isinstance(source, Scores | Objectness):
            _check_activation(field, source, in_numpy.read(head, source, tensors_of(head, tail.wild)))
    if points := head.description.keypoints:
        _check_keypoints(points, in_numpy.read(head, points, tensors_of(head, tail.wild)))
    if tail.convolutional:
        _check_order(head, tail)
        _check_boxes(head, tail)


def tensors_of(head: BoundHead, run: Values) -> list[np.ndarray]:
    """Prototypes have no part in the tail."""
    by_name = {value.name: data for value, data in run.items()}
    return [by_name.get(name, np.zeros(0)) for name in head.outputs]


def _check_activation(field: str, source: Scores | Objectness, wild: np.ndarray) -> None:
    bounded = (wild.min(axis=0) >= -_SLACK) & (wild.max(axis=0) <= 1 + _SLACK)
    if bounded.any() and not bounded.all():
        column = source.column + int(np.argmax(bounded != bounded[0]))
        raise Misfit(f"{field}.column", f'from column {column} on, the numbers are of another kind. Check "count" too')
    if source.activation == "none" and not bounded.all():
        raise Misfit(f"{field}.activation", "these numbers do not stay from 0 to 1. Give one, or check the column")
    if source.activation != "none" and bounded.all():
        raise Misfit(f"{field}.activation", "these numbers are from 0 to 1 already. Leave it out, or check the column")


def _check_keypoints(points: Keypoints, wild: np.ndarray) -> None:
    bounded = ((wild >= -_SLACK) & (wild <= 1 + _SLACK)).all(axis=0).reshape(points.count, points.point_size)
    if bounded[:, :2].any() and not bounded[:, :2].all():
        raise Misfit(
            "keypoints.confidence", "read so, some of the x and y would be confidences. Check it, and the count"
        )
    if points.confidence and (bounded[:, 2] != (points.confidence == "none")).any():
        state = "are from 0 to 1 already" if bounded[:, 2].all() else "do not stay from 0 to 1"
        raise Misfit("keypoints.confidence", f"these numbers {state}. Check it, and the column")


def _check_order(head: BoundHead, tail: Tail) -> None:
    """Each row must come from the cell that its prior stands in."""
    priors, layers = head.description.priors, {grid_of(layer) for layer in tail.inputs}
    if not (priors and head.grids) or not keeps_cells(tail.nodes):
        return
    for number, grid in enumerate(head.grids):
        if (grid.columns, grid.rows) not in layers:
            real = ", ".join("{}x{}".format(*each) for each in sorted(layers, key=math.prod, reverse=True))
            raise Misfit(
                f"priors.levels[{number}]", f"it has {grid.columns}x{grid.rows} cells; the model's have {real}"
            )
    places = (in_numpy.cells_of(grid, priors)[0] @ [1, grid.columns] for grid in head.grids)
    meant, ends = list(places), np.cumsum([grid.boxes for grid in head.grids])
    for field, source in head.description.sources.items():
        seen = np.bitwise_or.reduce(in_numpy.read(head, source, tensors_of(head, tail.cell_numbers)), axis=1)
        for number, (cells, own) in enumerate(zip(meant, np.split(seen, ends[:-1]), strict=True)):
            if ((own | cells) != cells).any():  # bits may be missing, as a Relu can leave a stirred number at rest
                raise Misfit(
                    f"priors.levels[{number}]",
                    f"the model does not list its {field} in that order of cells. Check the order of the levels, "
                    f'their numbers of anchors, "priors.order" and "{field}.layout"',
                )


def keeps_cells(nodes: Sequence[ir.Node]) -> bool:
    return not any(node.op_type in ("Resize", "Upsample", "DepthToSpace") or "Pool" in node.op_type for node in nodes)


def _check_boxes(head: BoundHead, tail: Tail) -> None:
    """With zeros from every layer, offsets are the same in each cell, and decoded boxes lie all over the input."""
    boxes = head.description.boxes
    rest, wild = (in_numpy.read(head, boxes, tensors_of(head, run)) for run in (tail.at_rest, tail.wild))
    alike = len(np.unique(rest.round(4), axis=0)) <= max(len(tail.inputs), len(head.grids))
    if not boxes.units:
        if not alike:
            raise Misfit("boxes.coding", 'the model decodes its boxes itself. Use "corners" or "centre_size"')
        squashed = np.abs(wild).max(axis=0) <= 1 + _SLACK
        for name, part in (("centre", squashed[:2]), ("size", squashed[2:])):
            if part.all() and getattr(boxes, name).startswith(("sigmoid", "tanh")):
                raise Misfit(f"boxes.{name}", "these numbers have been through a sigmoid or a tanh already")
        return
    if alike and (wild.min(axis=0) < -1).all():
        raise Misfit("boxes.coding", "these numbers are a layer's own, and not yet boxes. They need priors")
    found = in_numpy.decode(head, tensors_of(head, tail.at_rest)).boxes
    if (np.abs(np.median((found[:, :2] + found[:, 2:]) / 2, axis=0) - 0.5) > 0.45).any():
        raise Misfit("boxes.units", f"in {boxes.units}, the model's boxes would not lie over its input")
    if (found[:, 2:] < found[:, :2] - _SLACK).any(axis=1).mean() > 0.5:
        raise Misfit("boxes.coding", "read so, most of the model's boxes would end before they start")
