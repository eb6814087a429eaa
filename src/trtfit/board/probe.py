"""`probe.npz`: the original model's answers, so that a board with only NumPy can prove its engine."""

import io
from pathlib import Path
from typing import Dict, NamedTuple

import numpy as np

from .nms import Chosen


class Probe(NamedTuple):
    """A detector's probe."""

    picture: np.ndarray  # RGB uint8 [h, w, 3]
    detections: Chosen  # the original's, above the bundle's score threshold
    rows: np.ndarray  # the best boxes before NMS, by number: never empty, whatever the picture shows
    boxes: np.ndarray  # [len(rows), 4]
    scores: np.ndarray  # [len(rows), C]


class TensorProbe(NamedTuple):
    """The probe of a model that is no known detector: tensors by name."""

    inputs: Dict[str, np.ndarray]
    outputs: Dict[str, np.ndarray]


def dump_probe(probe: Probe) -> bytes:
    arrays = {"detection_" + name: array for name, array in probe.detections._asdict().items()}
    return _npz(dict(arrays, picture=probe.picture, rows=probe.rows, boxes=probe.boxes, scores=probe.scores))


def load_probe(path: Path) -> Probe:
    with np.load(str(path), allow_pickle=False) as arrays:
        detections = Chosen(*(arrays["detection_" + name] for name in Chosen._fields))
        return Probe(arrays["picture"], detections, arrays["rows"], arrays["boxes"], arrays["scores"])


def dump_tensor_probe(probe: TensorProbe) -> bytes:
    arrays = {}
    for side, tensors in probe._asdict().items():  # by number, since a tensor's name may be no fit file name
        arrays[side] = np.array(list(tensors), str)
        arrays.update(("{}_{}".format(side, number), data) for number, data in enumerate(tensors.values()))
    return _npz(arrays)


def load_tensor_probe(path: Path) -> TensorProbe:
    with np.load(str(path), allow_pickle=False) as arrays:
        sides = [
            {str(name): arrays["{}_{}".format(side, number)] for number, name in enumerate(arrays[side])}
            for side in TensorProbe._fields
        ]
    return TensorProbe(*sides)


def _npz(arrays: dict) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()
