"""What can be learnt about a model's outputs from its structure, and by running its tail."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx_ir as ir

from ...core.spec import ROTATED
from ...graph.edit import cut, static_shape, upstream
from ...graph.evaluate import Session
from .. import label_formats
from .best_class import BestClass, behind_arg_max
from .cells import Cells, find_cells
from .channels import Channels, find_channels
from .columns import Columns, tables
from .grid import Grid, find_grid
from .ranking import Ranking, behind_top_k
from .scoring import Objectness, Scoring, Seen, read_scoring
from .table import Extra
from .tail import Tail, is_learnt, layer_of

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
    best_class: BestClass | None = None
    extra: Extra | None = None  # columns that have been set apart from `scores`
    before_nms: bool = False  # the outputs are what the model's own NMS took

    @property
    def one_table(self) -> bool:
        return self.boxes.value is self.scores.value

    @property
    def factor(self) -> Columns | None:
        """An objectness that the model multiplies its best class by."""
        return self.best_class.objectness if self.best_class else None

    @cached_property
    def cells(self) -> Cells | None:
        return find_cells(self.tail, [self.boxes, self.scores])

    @property
    def anchored(self) -> bool:
        return self.cells is not None and self.cells.anchors > 1

    @cached_property
    def grid(self) -> Grid | None:
        """Distances to the edges may be 0 at rest, which shows no coding; at 1 they leave the centres as they were."""
        turned = self.extra is not None and self.extra.kind == ROTATED  # each distance then moves both x and y
        if self.cells is None or not (turned or self._axes_agree):
            return None
        return find_grid(self.boxes_at(0), self.cells, self.size) or find_grid(self.boxes_at(1), self.cells, self.size)

    @cached_property
    def box_layers(self) -> list[ir.Value]:
        return [self.tail.inputs[index] for index in frozenset().union(*self._layers_behind(self.boxes))]

    @cached_property
    def squares_sizes(self) -> bool:
        """A box's size goes with the square of a sigmoid: YOLOv5's coding, where Darknet's has an exponential."""
        if self.grid is None:
            return False
        half, quarter = (self.grid.centres_and_sizes(self.boxes_at(at), self.size)[1] for at in (0, -math.log(3)))
        with np.errstate(invalid="ignore", divide="ignore"):
            return bool(abs(np.median(quarter / half) - 0.25) < 0.03)

    @cached_property
    def measures_distances(self) -> bool:
        """Boxes are distances from a point to each edge: when all four grow alike, the centre stays."""
        if self.grid is None:
            return False
        near, far = (self.grid.centres_and_sizes(self.boxes_at(at), self.size)[0] for at in (0, 1))
        return bool(np.median(np.abs(far - near)) < _SLACK)

    @cached_property
    def boxes_are_raw(self) -> bool:
        """They are a layer's own numbers: offsets, without the cells or anchors that they refer to."""
        wild = self.boxes.of(self.tail.wild[self.boxes.value])
        return self.boxes_rest_alike and bool((wild[:, :2].min(axis=0) < -1).all())

    @cached_property
    def boxes_are_untouched(self) -> bool:
        """Each is one channel as it left the layer, and they are in that layer's order."""
        plain = all(np.array_equal(self.boxes_at(at), np.full((self.boxes.rows, 4), at)) for at in (-1, 2))
        return plain and self.in_layer_order(self.boxes)

    @cached_property
    def boxes_rest_alike(self) -> bool:
        return bool(np.ptp(self.boxes_at(0), axis=0).max() < _SLACK)

    @cached_property
    def boxes_are_squashed(self) -> bool:
        """Each number has been through a sigmoid."""
        return bool(self.within_unit(self.boxes).all()) and not self.adds_up(self.boxes)

    @cached_property
    def boxes_are_ordered(self) -> bool:
        """The third and fourth numbers are never below the first two, as with corners."""
        mild = self.boxes.of(self.tail.run(self.tail.inputs, spread=1)[self.boxes.value])
        return bool((mild[:, 2:] >= mild[:, :2]).mean() > 0.98)

    @cached_property
    def box_extent(self) -> tuple[int, int] | None:
        """For boxes without a grid: the input's width and height in their units, if those are fractions or pixels."""
        first = self.boxes.of(self.tail.run(self.tail.inputs, spread=1)[self.boxes.value])
        centres = (first[:, :2] + first[:, 2:]) / 2 if self.boxes_are_ordered else first[:, :2]
        middle = np.median(centres, axis=0)
        return next((each for each in ((1, 1), self.size) if (np.abs(middle / each - 0.5) < 0.45).all()), None)

    @cached_property
    def scoring(self) -> Scoring | str:
        """What the score columns of a convolutional head are; else what stands in the way."""
        if self.cells is None:
            return "its rows do not each come from one cell of its last layers"
        wild = self.scores.of(self.tail.wild[self.scores.value])
        seen = Seen(
            self._channels,
            self.within_unit(self.scores),
            (wild == 1).all(axis=0),
            self._layers_behind(self.scores),
            self._layers_beside_boxes,
            self.factor is not None,
            self.measures_distances,
            self.anchored and self._centres_stay_near,
        )
        scoring = read_scoring(seen)
        return scoring if isinstance(scoring, str) else self._settled(scoring)

    @cached_property
    def name_count(self) -> int | None:
        names = label_formats.from_metadata(self.model.metadata_props)
        return len(names) if names else None

    @property
    def all_probabilities(self) -> bool:
        return bool(self.within_unit(self.scores).all())

    @cached_property
    def scores_are_logits(self) -> bool:
        return not self.within_unit(self.scores).any()

    @cached_property
    def has_queries(self) -> bool:
        """Whether the boxes come from a transformer's fully connected layers."""
        before = {node.op_type for node in upstream(self.tail.inputs)}
        last = {node.op_type for value in self.tail.inputs if (node := value.producer())}
        return "Conv" not in last and bool(before & {"Softmax", "Attention"})

    @cached_property
    def other_predictions(self) -> list[ir.Value]:
        """The outputs that need layers of their own, unlike a head's raw maps or a transformer's states."""
        prototypes = [self.extra.prototypes] if self.extra and self.extra.prototypes is not None else []
        needed = upstream([*self.tail.outputs, *prototypes])
        return [
            value
            for value in self.model.graph.outputs
            if any(is_learnt(node.outputs[0]) for node in upstream([value]) - needed)
        ]

    @cached_property
    def usual_winner(self) -> int | None:
        """The score column that the whole network ranks first for nearly every box, as it does a background."""
        picture = self.model.graph.inputs[0]
        shape = static_shape(picture) or ()
        blocks = np.random.default_rng(0).random((1, 3, shape[2] // 16 + 1, shape[3] // 16 + 1), np.float32)
        pixels = blocks.repeat(16, axis=2).repeat(16, axis=3)[..., : shape[2], : shape[3]]
        (scores,) = Session(cut(self.model, [picture], [self.scores.value]))({picture.name or "": pixels})
        wins = np.bincount(self.scores.of(scores).argmax(axis=1))
        return int(wins.argmax()) if wins.max() > 0.9 * self.scores.rows else None

    def layer_order(self, columns: Columns) -> np.ndarray:
        """Their numbers, in the order of the channels that they come from."""
        return np.argsort(columns.of(self.tail.on_a_ramp[columns.value])[0], kind="stable")

    def in_layer_order(self, columns: Columns) -> bool:
        return bool((np.diff(self.layer_order(columns)) == 1).all())

    def count(self, op_type: str) -> int:
        return sum(node.op_type == op_type for node in self.model.graph)

    def adds_up(self, columns: Columns) -> bool:
        """They come from a softmax."""
        return bool(np.abs(columns.of(self.tail.wild[columns.value]).sum(axis=1) - 1).max() < _SLACK)

    def _settled(self, scoring: Scoring) -> Scoring:
        """With what the outputs' form and the metadata's names add to the columns' own evidence."""
        if self.factor is not None:
            always_one = (self.factor.of(self.tail.wild[self.factor.value]) == 1).all()
            return replace(scoring, objectness=Objectness.ONE) if always_one else scoring
        count, at_rest = len(scoring.classes), self.scores.of(self.tail.at_rest[self.scores.value])
        if scoring.objectness is Objectness.NONE and count == 1 and np.allclose(at_rest[:, 0], 0.25):
            return replace(scoring, objectness=Objectness.FOLDED)  # two sigmoids multiplied, with no other to share one
        if scoring.objectness is not Objectness.POSSIBLE:
            return scoring
        if self.name_count == count or not self.one_table or self.ranking or self.best_class:
            return replace(scoring, objectness=Objectness.NONE, column=None)
        return with_objectness(scoring) if self.name_count == count - 1 else scoring

    @cached_property
    def _channels(self) -> Channels:
        assert self.cells
        return find_channels(self.tail, self.cells, [self.boxes, self.scores])

    @property
    def _axes_agree(self) -> bool:
        """The channel for x comes before that for y in both halves of the box, or after it in both."""
        first = self._channels.moves[:, :4].argmax(axis=0)
        return bool((first[0] < first[1]) == (first[2] < first[3]))

    @property
    def _centres_stay_near(self) -> bool:
        if self.grid is None or self.cells is None:
            return False
        rest, far = (self.grid.centres_and_sizes(self.boxes_at(at), self.size)[0] for at in (0, -8))
        return bool(np.median(np.abs(far - rest) * self.cells.counts) < 1.1)

    @property
    def _layers_beside_boxes(self) -> frozenset[int]:
        features = {value: layer.inputs[0] if (layer := layer_of(value)) else value for value in self.tail.inputs}
        for_boxes = {features[value] for value in self.box_layers}
        return frozenset(index for index, value in enumerate(self.tail.inputs) if features[value] in for_boxes)

    def boxes_at(self, level: float) -> np.ndarray:
        """When every layer gives that number."""
        run = self.tail.given(dict.fromkeys(self.tail.inputs, level)) if level else self.tail.at_rest
        return self.boxes.of(run[self.boxes.value])

    def within_unit(self, columns: Columns) -> np.ndarray:
        wild = columns.of(self.tail.wild[columns.value])
        return (wild.min(axis=0) >= -_SLACK) & (wild.max(axis=0) <= 1 + _SLACK)

    def _layers_behind(self, columns: Columns) -> list[frozenset[int]]:
        """For each column."""
        moved = np.array([self.tail.moved(columns, run).any(axis=0) for run in self.tail.one_at_a_time])
        return [frozenset(np.flatnonzero(layers).tolist()) for layers in moved.T]


def with_objectness(scoring: Scoring) -> Scoring:
    """A POSSIBLE objectness taken for one."""
    classes = scoring.classes[1:] if scoring.column == 0 else scoring.classes[:-1]
    return replace(scoring, objectness=Objectness.APART, classes=classes)


def gather(model: ir.Model, size: tuple[int, int]) -> list[Evidence]:
    """Every way to find four box columns and some score columns, the likelier first."""
    sizes = (math.prod(static_shape(value) or ()) for node in model.graph for value in node.outputs)
    outputs = [math.prod(static_shape(value) or ()) for value in model.graph.outputs]
    if len(outputs) > _MAX_OUTPUTS or sum(outputs) > _MAX_OUTPUT_ELEMENTS or max(sizes, default=0) > _MAX_ELEMENTS:
        return []
    if ranked := behind_top_k(model):
        boxes, scores, ranking = ranked
        tail = Tail(model, [part.value for part in (boxes, scores, ranking.more) if part is not None])
        return [Evidence(model, size, tail, boxes, scores, ranking)]
    if best := behind_arg_max(model):
        tail = Tail(model, [part.value for part in (best.boxes, best.classes, best.objectness) if part is not None])
        return [Evidence(model, size, tail, best.boxes, best.classes, best_class=best)]
    found = [table for value in model.graph.outputs if value.dtype == ir.DataType.FLOAT for table in tables(value)]
    pairs = [
        (boxes, scores)
        for boxes, scores in itertools.permutations(found, 2)
        if len(boxes) == 4 and boxes.rows == scores.rows and boxes.value is not scores.value
    ]
    pairs += [(table.part(0, 4), table.part(4)) for table in found if len(table) > 4]
    tails = {(boxes.value, scores.value): Tail(model, [boxes.value, scores.value]) for boxes, scores in pairs}
    return [Evidence(model, size, tails[boxes.value, scores.value], boxes, scores) for boxes, scores in pairs]
