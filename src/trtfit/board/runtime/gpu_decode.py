"""Tells the decoding kernel where a fused engine's numbers lie, and which of them are too small to matter."""

import math
from typing import NamedTuple, Optional, Sequence

import numpy as np

from ...core.fusion import ROOT_FLOOR, ExtraCoding, Fusion, Scoring
from ...core.spec import ROTATED
from ...core.steps.decoding import Rows
from ..device import cuda
from ..device.layouts import Layout
from . import kernels

_CHANNELS = np.dtype(
    [
        ("group", "<u8"),
        ("item_bytes", "<i4"),
        ("group_bytes", "<i4"),
        ("lane", "<i4"),
        ("shift", "<i2"),
        ("halves", "<i2"),
    ]
)
_ONE_GROUP = 30  # a shift that leaves no second
_ROUNDING = 0.999  # of a score, so that the kernel's own rounding decides and never this bound


class Map(NamedTuple):
    address: int
    dtype: np.dtype
    layout: Layout


class Decoder:
    def __init__(
        self, module: cuda.Module, stream: cuda.Stream, fusion: Fusion, rows: Rows, maps: Sequence[Map], extras: int = 0
    ) -> None:
        """`extras` is the address of the table for those that it decodes."""
        self._module, self._stream, self._fusion, self._extras = module, stream, fusion, extras
        self._kernel, self._blocks = module.kernel("decode"), math.ceil(len(rows.priors) / kernels.DECODE_THREADS)
        tables = [rows.priors] + [_channels(places, fusion, maps) for places in rows.places]
        self._tables = [cuda.DeviceMemory(table.nbytes) for table in tables]
        for memory, table in zip(self._tables, tables):
            stream.upload(memory.address, table)

    def job(self, select: kernels.SelectJob, table: Optional[int] = None) -> kernels.DecodeJob:
        """To list the candidates of `select`; or to write all its boxes, and all scores to the address `table`."""
        scores, objectness, coding = self._fusion.scores, self._fusion.objectness, self._fusion.boxes
        # A factor can be judged alone only if the other is at most 1.
        bounded = not objectness or "none" not in (scores.activation, objectness.activation)
        threshold = select.score_threshold if bounded and not table else 0
        names = ["priors", "boxes", "scores"] + ["objectness"] * bool(objectness) + ["extras"]
        return kernels.DecodeJob(
            select=select,
            table=table,
            extras_table=self._extras,
            of_scores=_scoring(scores, threshold),
            of_objectness=_scoring(objectness or Scoring(), threshold),
            of_extras=_extra_coding(self._fusion.extras),
            columns=scores.columns,
            first=scores.first,
            edges=coding.edges,
            bins=coding.bins,
            swapped=coding.swapped,
            centre=kernels.FUNCTIONS.index(coding.centre),
            size=kernels.FUNCTIONS.index(coding.size),
            clip=coding.clip,
            growth=coding.growth,
            most=math.inf if coding.most is None else coding.most,
            root_floor=ROOT_FLOOR,
            **{name: each.address for name, each in zip(names, self._tables)},
        )

    def enqueue(self, job: kernels.DecodeJob, batch: int) -> None:
        self._stream.launch(self._kernel, (self._blocks, batch, 1), kernels.DECODE_THREADS, job)


def _channels(places: np.ndarray, fusion: Fusion, maps: Sequence[Map]) -> np.ndarray:
    table = np.zeros(len(places), _CHANNELS)
    for number, (shape, (address, dtype, layout)) in enumerate(zip(fusion.shapes, maps)):
        own, (_, groups, cells, lanes) = places[:, 0] == number, layout.stored((1,) + shape)
        channel, cell, cell_bytes = places[own, 1].astype(np.int64), places[own, 2], lanes * dtype.itemsize
        table["group"][own] = address + (channel // lanes * cells + cell) * cell_bytes
        table["item_bytes"][own], table["group_bytes"][own] = groups * cells * cell_bytes, cells * cell_bytes
        table["lane"][own], table["halves"][own] = channel % lanes, dtype.itemsize == 2
        table["shift"][own] = _ONE_GROUP if layout.channels_last else lanes.bit_length() - 1
    return table


def _extra_coding(coding: Optional[ExtraCoding]) -> kernels.ExtraCoding:
    if coding is None:
        return kernels.ExtraCoding()
    kind, width, point_size, activation, *numbers = coding
    return kernels.ExtraCoding(kind == ROTATED, width, point_size, kernels.FUNCTIONS.index(activation), *numbers)


def _scoring(scoring: Scoring, threshold: float) -> kernels.Scoring:
    score, least = (max(threshold, 0) * _ROUNDING) ** (1 / scoring.power), -math.inf
    if score > ROOT_FLOOR and scoring.activation == "none":
        least = score if scoring.power <= 1 else least  # an even power lifts negative numbers too
    elif score > ROOT_FLOOR:
        least = math.log(score / (1 - score) if scoring.activation == "sigmoid" else score)
    activation = kernels.FUNCTIONS.index(scoring.activation)
    return kernels.Scoring(activation, scoring.power, scoring.temperature, least * scoring.temperature)
