"""Decode for a fused engine, in NumPy. `convert` holds it to the model's layers, and tests hold the kernel to it."""

from typing import NamedTuple, Sequence

import numpy as np

from ..fusion import ROOT_FLOOR, BoxCoding, ExtraCoding, Fusion, Scoring
from ..results import hulls
from ..spec import KEYPOINTS, ROTATED
from .selecting import Candidates


class Rows(NamedTuple):
    """What differs from row to row."""

    places: np.ndarray  # int32 [sources, N, 3]: for each of `Fusion.widths`, its map, channel and cell
    priors: np.ndarray  # float32 [N, 3, 2]: start, span and size, in fractions of the input


def fits(fusion: Fusion, rows: Rows) -> bool:
    """Whether every number that the rows ask for lies inside its map."""
    places, priors = rows
    if places.dtype != np.int32 or priors.dtype != np.float32 or priors.shape[1:] != (3, 2):
        return False
    if places.shape != (len(fusion.widths), len(priors), 3) or not places.size or places.min() < 0:
        return False
    if places[..., 0].max() >= len(fusion.shapes):
        return False
    shapes = np.array(fusion.shapes, np.int64)[places[..., 0]]
    ends = places[..., 1] + np.array(fusion.widths, np.int64)[:, None]
    return bool((ends <= shapes[..., 0]).all() and (places[..., 2] < shapes[..., 1] * shapes[..., 2]).all())


def decode(fusion: Fusion, rows: Rows, maps: Sequence[np.ndarray], classes: int) -> Candidates:
    """`maps` are one picture's, each [channels, rows, columns]."""
    numbers = [read(maps, places, width) for places, width in zip(rows.places, fusion.widths)]
    scores = scores_of(fusion.scores, numbers[1])[:, fusion.scores.first :][:, :classes]
    if fusion.objectness:
        scores = scores * scores_of(fusion.objectness, numbers[2])
    if fusion.extras and fusion.extras.kind == ROTATED:
        return Candidates(hulls(decode_extras(fusion, rows, maps)) / (fusion.extras.input * 2), scores)
    return Candidates(boxes_of(fusion.boxes, numbers[0], rows.priors), scores)


def decode_extras(fusion: Fusion, rows: Rows, maps: Sequence[np.ndarray]) -> np.ndarray:
    """As the graph gives them."""
    coding = fusion.extras
    assert coding
    numbers = read(maps, rows.places[-1], coding.width)
    if coding.kind == ROTATED:
        upright = boxes_of(fusion.boxes, read(maps, rows.places[0], fusion.widths[0]), rows.priors)
        return _rotated(coding, numbers[:, 0], upright, rows.priors)
    return _keypoints(coding, numbers, rows.priors) if coding.kind == KEYPOINTS else numbers


def read(maps: Sequence[np.ndarray], places: np.ndarray, width: int) -> np.ndarray:
    """[N, width]: from each place on, so many channels."""
    numbers = np.empty((len(places), width), np.float32)
    for number, data in enumerate(maps):
        own = places[:, 0] == number
        numbers[own] = data.reshape(len(data), -1)[places[own, 1:2] + np.arange(width), places[own, 2:]]
    return numbers


def boxes_of(coding: BoxCoding, numbers: np.ndarray, priors: np.ndarray) -> np.ndarray:
    if coding.bins > 1:
        numbers = _apply("softmax", numbers.reshape(-1, 4, coding.bins)).dot(np.arange(coding.bins, dtype=np.float32))
    numbers = numbers[:, [1, 0, 3, 2]] if coding.swapped else numbers
    first, second, (start, span, size) = numbers[:, :2], numbers[:, 2:], priors.swapaxes(0, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        if coding.edges:
            boxes = np.hstack([start + span * first, start + size * second])
        else:
            second = np.minimum(
                second * np.array(coding.growth, np.float32), np.inf if coding.most is None else coding.most
            )
            centre, half = start + span * _apply(coding.centre, first), size * _apply(coding.size, second) / 2
            boxes = np.hstack([centre - half, centre + half])
    return boxes.clip(0, 1) if coding.clip else boxes


def scores_of(scoring: Scoring, numbers: np.ndarray) -> np.ndarray:
    scores = _apply(scoring.activation, numbers / np.float32(scoring.temperature))
    return (np.maximum(scores, ROOT_FLOOR) if scoring.power < 1 else scores) ** np.float32(scoring.power)


def _keypoints(coding: ExtraCoding, numbers: np.ndarray, priors: np.ndarray) -> np.ndarray:
    points = numbers.reshape(len(numbers), -1, coding.point_size)
    places = priors[:, :1] + priors[:, 2:] * (points[..., :2] * coding.scale + coding.offset)
    return np.concatenate([places, _apply(coding.activation, points[..., 2:])], axis=2).reshape(numbers.shape)


def _rotated(coding: ExtraCoding, numbers: np.ndarray, upright: np.ndarray, priors: np.ndarray) -> np.ndarray:
    angles = _apply(coding.activation, numbers) * coding.scale + coding.offset
    first, second, pivots = (
        (part * coding.input).dot([1, 1j]) for part in (upright[:, :2], upright[:, 2:], priors[:, 0])
    )
    centres, sides = pivots + ((first + second) / 2 - pivots) * np.exp(1j * angles), second - first
    return np.stack([centres.real, centres.imag, sides.real, sides.imag, angles], axis=1)


def _apply(function: str, numbers: np.ndarray) -> np.ndarray:
    if function == "softmax":
        powers = np.exp(numbers - numbers.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)
    if function.startswith("sigmoid"):
        numbers = 1 / (1 + np.exp(np.minimum(-numbers, 88)))
    if function.endswith("square"):
        return numbers * numbers
    return np.tanh(numbers) if function == "tanh" else np.exp(numbers) if function == "exp" else numbers
