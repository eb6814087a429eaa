"""Reads one of the tiny exports, and holds the result to what that export means."""

import numpy as np

from support.darknet import texture
from trtfit import sources
from trtfit.core.bundle.manifest import Batch
from trtfit.core.comparing import row_by_row
from trtfit.core.comparing.tolerances import SAME
from trtfit.core.steps.preprocess import normalise, prepare
from trtfit.graph.evaluate import Session
from trtfit.lower.network import lower_network
from trtfit.sources.hints import Hints
from trtfit.targets import find

PICTURE = texture(120, 90)


def lift(export, **hints):
    return sources.lift_onnx(export.model, Hints(**hints))


def assert_read_as_meant(lifted, export, tolerance=SAME, rows=slice(None), target="jetpack-4.4"):
    """`rows` is the order into which an edit has put the export's boxes."""
    planes = prepare(lifted.detector.input, PICTURE)
    meant = export.meaning(normalise(lifted.detector.input, planes))
    order = np.arange(len(meant[0]))[rows][getattr(lifted.original, "before", lifted.original).order]
    assert sorted(order) == list(range(len(meant[0])))
    meant = meant[0][order], meant[1][order]
    (original,) = lifted.original.answer([PICTURE])
    network, _ = lower_network(lifted.detector, find(target), Batch())
    boxes, scores, *extras = Session(network)({"picture": planes[None]})
    assert meant[1].std() > 0.01
    assert row_by_row.before_nms(meant, original[:2], tolerance) is None
    assert row_by_row.before_nms(meant, (boxes[0], scores[0]), tolerance) is None
    if extras:
        theirs = [part for part in original.carried[1:] if part is not None]
        for right, ours, read in zip(
            export.extras(normalise(lifted.detector.input, planes)), extras, theirs, strict=True
        ):
            np.testing.assert_allclose(ours[0], right, 1e-3, 1e-3)
            np.testing.assert_allclose(read, right, 1e-3, 1e-3)
