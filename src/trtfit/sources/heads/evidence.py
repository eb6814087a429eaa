"""What can be learnt about a model's outputs from its structure, and by running its tail."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from ...graph.edit import static_shape, upstream
from .columns import Columns, tables
from .grid import Grid, find_grid
from .ranking import Ranking, behind_top_k
from .tail import Tail, is_learnt

_MAX_OUTPUTS = 16
_MAX_OUTPUT_ELEMENTS = 2**26  # a YOLOv5 at 2048x2048 has a third of that
_MAX_ELEMENTS = 2**30
_SLACK = 1e-4


@dataclass(frozen=True)
class Evidence:
    """One way to find boxes and scores in a model, and what they turn out to be."""

    model: ir.Model  # folded
    size: tuple[int, int]
    tail: Tail
    boxes: Columns
    scores: Columns  # all the other columns: objectness, classes, and whatever else there is
    ranking: Ranking | None = None

    @property
    def one_table(self) -> bool:
        return self.boxes.value is self.scores.value

    @cached_property
    def grid(self) -> Grid | None:
        return find_grid(self.boxes.of(self.tail.at_rest[self.boxes.value]), *self.size)

    @cached_property
    def boxes_are_raw(self) -> bool:
        """They are a layer's own numbers: offsets, without the cells or anchors that they refer to."""
        wild = self.boxes.of(self.tail.wild[self.boxes.value])
        return self.boxes_rest_alike and bool((wild[:, :2].min(axis=0) < -1).all())

    @cached_property
    def boxes_rest_alike(self) -> bool:
        return bool(np.ptp(self.boxes.of(self.tail.at_rest[self.boxes.value]), axis=0).max() < _SLACK)

    @cached_property
    def boxes_are_squashed(self) -> bool:
        """Each number has been through a sigmoid."""
        return bool(self._within_unit(self.boxes).all()) and not self._adds_up(self.boxes)

    @cached_property
    def boxes_are_ordered(self) -> bool:
        """The third and fourth numbers are never below the first two, as with corners."""
        wild = self.boxes.of(self.tail.wild[self.boxes.value])
        return bool((wild[:, 2:] >= wild[:, :2]).all())

    @cached_property
    def boxes_are_large(self) -> bool:
        """Too large for fractions of the input."""
        return bool(self.boxes.of(self.tail.wild[self.boxes.value]).max() > 2)

    @cached_property
    def probabilities(self) -> int:
        """How many score columns, from the first on, stay between 0 and 1."""
        return int(self._within_unit(self.scores).cumprod().sum())

    @property
    def all_probabilities(self) -> bool:
        return self.probabilities == len(self.scores)

    @cached_property
    def scores_are_logits(self) -> bool:
        return not self._within_unit(self.scores).any()

    @cached_property
    def scores_add_up(self) -> bool:
        """They come from a softmax."""
        return len(self.scores) > 1 and self.all_probabilities and self._adds_up(self.scores)

    @cached_property
    def scores_are_products(self) -> bool:
        """Objectness times class, each one half at rest."""
        return bool(np.allclose(self.scores.of(self.tail.at_rest[self.scores.value]), 0.25))

    @cached_property
    def has_objectness(self) -> bool:
        """Whether the first score column is unlike the second in where it comes from, or comes with the boxes."""
        if self.probabilities < 2:
            return False
        first = self._layers_behind(self.scores.part(0, 1))
        return first != self._layers_behind(self.scores.part(1, 2)) or bool(first & self._layers_behind(self.boxes))

    @cached_property
    def has_queries(self) -> bool:
        """Whether the boxes come from a transformer's fully connected layers."""
        before = {node.op_type for node in upstream(self.tail.inputs)}
        last = {node.op_type for value in self.tail.inputs if (node := value.producer())}
        return "Conv" not in last and bool(before & {"Softmax", "Attention"})

    @cached_property
    def other_predictions(self) -> list[ir.Value]:
        """The outputs that need layers of their own, unlike a head's raw maps or a transformer's states."""
        needed = upstream([self.boxes.value, self.scores.value])
        return [
            value
            for value in self.model.graph.outputs
            if any(is_learnt(node.outputs[0]) for node in upstream([value]) - needed)
        ]

    def count(self, op_type: str) -> int:
        return sum(node.op_type == op_type for node in self.model.graph)

    def _adds_up(self, columns: Columns) -> bool:
        return bool(np.abs(columns.of(self.tail.wild[columns.value]).sum(axis=1) - 1).max() < _SLACK)

    def _within_unit(self, columns: Columns) -> np.ndarray:
        wild = columns.of(self.tail.wild[columns.value])
        return (wild.min(axis=0) >= -_SLACK) & (wild.max(axis=0) <= 1 + _SLACK)

    def _layers_behind(self, columns: Columns) -> set[int]:
        rest = columns.of(self.tail.at_rest[columns.value])
        runs = enumerate(self.tail.one_at_a_time)
        return {index for index, run in runs if not np.array_equal(columns.of(run[columns.value]), rest)}


def gather(model: ir.Model, size: tuple[int, int]) -> list[Evidence]:
    """Every way to find four box columns and some score columns, the likelier first."""
    sizes = (math.prod(static_shape(value) or ()) for node in model.graph for value in node.outputs)
    outputs = [math.prod(static_shape(value) or ()) for value in model.graph.outputs]
    if len(outputs) > _MAX_OUTPUTS or sum(outputs) > _MAX_OUTPUT_ELEMENTS or max(sizes, default=0) > _MAX_ELEMENTS:
        return []
    if ranked := behind_top_k(model):
        boxes, scores, ranking = ranked
        return [Evidence(model, size, Tail(model, [boxes.value, scores.value]), boxes, scores, ranking)]
    found = [table for value in model.graph.outputs if value.dtype == ir.DataType.FLOAT for table in tables(value)]
    pairs = [
        (boxes, scores)
        for boxes, scores in itertools.permutations(found, 2)
        if len(boxes) == 4 and boxes.rows == scores.rows and boxes.value is not scores.value
    ]
    pairs += [(table.part(0, 4), table.part(4)) for table in found if len(table) > 4]
    tails = {(boxes.value, scores.value): Tail(model, [boxes.value, scores.value]) for boxes, scores in pairs}
    return [Evidence(model, size, tails[boxes.value, scores.value], boxes, scores) for boxes, scores in pairs]
