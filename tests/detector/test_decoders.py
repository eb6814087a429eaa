"""Both decoders give what each coding's formula gives, worked by hand; and they agree on any description."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtfit.detector.head import in_numpy, in_onnx
from trtfit.detector.head.binding import bind
from trtfit.detector.head.description import Boxes, Head, Level, Objectness, Priors, Scores

SIZE = (100, 60)
LN2, LN3 = math.log(2), math.log(3)  # the sigmoid of LN3 is 0.75, and the tanh of LN2 is 0.6
CELL = Priors((Level(40, anchors=((10, 20),)),))  # 3x2 cells; the last has its corner at (80, 40)
SCORES = Scores((1,))


def both(head, *tensors):
    tensors = [np.float32(each) for each in tensors]
    bound = bind(head, {f"t{index}": each.shape for index, each in enumerate(tensors)}, SIZE)
    return in_numpy.decode(bound, tensors), in_onnx.decoder(bound)(tensors)


def box(coding, **fields):
    return Boxes((0,), coding=coding, **fields)


def level(**fields):
    return Priors(CELL.levels, **fields)


@pytest.mark.parametrize(
    ("boxes", "priors", "numbers", "pixels"),
    [
        (box("corners", units="pixels"), None, [1, 2, 3, 4], [1, 2, 3, 4]),
        (box("corners", units="fractions", axes="yx"), None, [0.5, 0.1, 1, 0.2], [10, 30, 20, 60]),
        (box("centre_size", units="pixels", clip=True), None, [90, 10, 40, 8], [70, 6, 100, 14]),
        (box("offsets", variances=(0.1, 0.2, 0.5, 1)), CELL, [10, -5, 2 * LN2, 0], [80, 10, 100, 30]),
        (box("offsets", variances=(0.1, 0.2, 0.5, 1), axes="yx"), CELL, [-5, 10, 0, 2 * LN2], [80, 10, 100, 30]),
        (box("offsets", variances=(1, 1, 1, 1)), Priors(table=((50, 30, 8, 4),) * 6), [1, 1, 0, 0], [54, 32, 62, 36]),
        (box("cells"), CELL, [0.25, -0.5, LN2, 0], [80, 10, 100, 30]),
        (box("cells", centre="tanh", size="none"), CELL, [-LN2, 0, 1, 2], [51, 20, 61, 60]),
        (box("cells", centre="sigmoid", size="sigmoid"), CELL, [-LN3, 0, LN3, 0], [86.25, 55, 93.75, 65]),
        (box("cells", size="square"), CELL, [0, 0, 1, 0.5], [60, 30, 100, 50]),
        (box("cells", size="sigmoid_square"), CELL, [0, 0, LN3, 0], [68.75, 30, 91.25, 50]),
        (box("cells"), Priors((Level(40, centre_range=2),)), [0.25, 0.5, 0, 0], [60, 40, 100, 80]),
        (box("cells"), Priors((Level(cells=(2, 3)),)), [0, 0, 0, 0], [25, 30, 75, 50]),
        (box("distances"), CELL, [1, 1, 2, 0.5], [70, 20, 100, 50]),
        (box("distances"), level(offset=0.25, shift=-1), [0, 0, 0, 0], [89, 49, 89, 49]),
        (box("distances"), level(even=True), [0, 0, 0, 0], [200 / 3, 30, 200 / 3, 30]),
        (box("distances"), level(units="fractions", clip=True), [0.5, 0.5, 0, 0], [30, 10, 80, 40]),
        (box("distances", bins=2), CELL, [0, LN3, 0, 0, 99, 0, 0, 99], [72.5, 30, 80, 60]),
    ],
)
def test_the_last_box(boxes, priors, numbers, pixels):
    for table in both(Head(boxes, SCORES, priors=priors), np.tile(numbers, (1, 6, 1)), np.zeros((1, 6, 1))):
        np.testing.assert_allclose(table.boxes[-1] * (SIZE * 2), pixels, atol=1e-3)


@pytest.mark.parametrize(
    ("scores", "objectness", "numbers", "expected"),
    [
        (Scores((1,), activation="sigmoid", temperature=2), None, [0, 2 * LN3], [0.5, 0.75]),
        (Scores((1,), activation="softmax", background="first"), None, [0, LN3], [0.75]),
        (Scores((1,), activation="softmax", background="last", count=2), None, [0, LN3, 50], [0.25]),
        (Scores((1,), column=1, background="first"), Objectness((1,), activation="sigmoid"), [LN3, 1, 0.4], [0.3]),
        (Scores((1,), count=1, power=0.5), Objectness((1,), column=1, power=2), [0.25, 0.5], [0.125]),
        (Scores((1,), power=0.5), None, [0], [0.002]),
    ],
)
def test_the_scores(scores, objectness, numbers, expected):
    head = Head(box("corners", units="pixels"), scores, objectness)
    for table in both(head, np.zeros((1, 6, 4)), np.tile(numbers, (1, 6, 1))):
        np.testing.assert_allclose(table.scores, [expected] * 6, atol=1e-5)


def laid_out(cells, layout):
    """From [rows, columns, anchors, K]."""
    rows, columns, anchors, width = cells.shape
    return {
        "rows": cells.reshape(1, -1, width),
        "rows, with no batch": cells.reshape(-1, width),
        "rows, as a map with its channels last": cells.reshape(1, rows, columns, anchors * width),
        "columns": cells.reshape(1, -1, width).transpose(0, 2, 1),
        "maps": cells.transpose(2, 3, 0, 1).reshape(1, anchors * width, rows, columns),
    }[layout]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    layout=st.sampled_from(["rows", "rows, with no batch", "rows, as a map with its channels last", "columns", "maps"]),
    boxes=st.sampled_from(
        [
            {"coding": "offsets", "variances": (0.1, 0.2, 0.3, 0.4), "axes": "yx"},
            {"coding": "cells", "centre": "sigmoid", "size": "sigmoid_square", "clip": True},
            {"coding": "distances", "bins": 3},
        ]
    ),
    anchors=st.integers(1, 3),
    even=st.booleans(),
)
def test_every_layout_gives_the_same_table(layout, boxes, anchors, even):
    sizes = tuple((5.0 + each, 70.0 - each) for each in range(anchors))
    priors = Priors((Level(16, anchors=sizes, centre_range=1.5), Level(32, anchors=sizes)), even=even, offset=0.5)
    first, random = 4 * boxes.get("bins", 1), np.random.default_rng(0)
    levels = [random.normal(size=(*grid, anchors, first + 3)) for grid in ((4, 7), (2, 4))]

    def decoded(layout):
        where = (0, 1), layout.partition(",")[0]
        head = Head(Boxes(*where, **boxes), Scores(*where, first, activation="softmax"), priors=priors)
        return both(head, *(laid_out(each, layout) for each in levels))

    expected = decoded("rows")[0]
    for table in decoded(layout):
        np.testing.assert_allclose(np.hstack(table), np.hstack(expected), atol=1e-5)


def test_boxes_may_come_anchor_by_anchor():
    priors = Priors((Level(40, anchors=((10, 10), (20, 20))),), order="anchors")
    for table in both(Head(box("cells"), SCORES, priors=priors), np.zeros((1, 2, 2, 3, 4)), np.zeros((1, 12, 1))):
        np.testing.assert_allclose(table.boxes[[1, 9]] * (SIZE * 2), [[35, -5, 45, 5], [-10, 30, 10, 50]], atol=1e-3)
