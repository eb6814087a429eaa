"""Finds, by structure alone, where the network begins and ends inside a folded SSD."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import constant, cut, operand, reads, static_shape, upstream

_MAX_CONV_PADDING = 8


class NotUnderstood(Exception):
    """The graph departs from what the API exports. The message continues "..., but"."""


@dataclass(frozen=True)
class Anatomy:
    model: ir.Model
    entry: ir.Value  # the resized and normalised picture
    channels_last: bool  # its layout
    raw_boxes: ir.Value  # [1, N, 4] or [1, N, 1, 4]
    raw_scores: ir.Value  # [1, N, columns]
    boxes: ir.Value  # decoded: [N, 4] as y1, x1, y2, x2
    activation: ir.Node | None
    suppressors: tuple[ir.Node, ...]

    @property
    def scores(self) -> ir.Value:
        return self.activation.outputs[0] if self.activation else self.raw_scores

    def trunk(self) -> ir.Model:
        trunk = cut(self.model, [self.entry], [self.raw_boxes, self.raw_scores])
        if self.channels_last:
            _, height, width, _ = shape_of(self.entry)
            planes = ir.val("planes", ir.DataType.FLOAT, ir.Shape([1, 3, height, width]))
            turned = Builder(trunk.graph, "entry/").op("Transpose", planes, perm=[0, 2, 3, 1])
            turned.type, turned.shape = self.entry.type, self.entry.shape
            trunk.graph.inputs[0].replace_all_uses_with(turned)
            trunk.graph.inputs[0] = planes
            trunk.graph.sort()
        return trunk


def shape_of(value: ir.Value) -> tuple[int, ...]:
    shape = static_shape(value)
    if shape is None:
        raise NotUnderstood(f"the shape of {value.name!r} cannot be worked out")
    return shape


def find_entry(graph: ir.Graph) -> tuple[ir.Value, bool]:
    """What the first convolution takes, less any padding of its own; and whether channels come last in it."""
    value = next((node.inputs[0] for node in graph if node.op_type == "Conv"), None)
    if value is None:
        raise NotUnderstood("it has no convolution")
    entry, channels_last = (value, False), False
    while value is not None and (node := value.producer()) is not None:
        value = node.inputs[0]
        if node.op_type == "Transpose" and tuple(node.attributes.get_ints("perm", ())) == (0, 3, 1, 2):
            channels_last = True
        elif node.op_type == "Pad" and value is not None and _is_conv_padding(node):
            entry = value, channels_last
        else:
            break
    return entry


def dissect(model: ir.Model) -> Anatomy:
    graph = model.graph
    suppressors = tuple(node for node in graph if node.op_type == "NonMaxSuppression")
    if not suppressors:
        raise NotUnderstood("its post-processing sits in a loop of unknown length")
    before_nms = upstream(value for node in suppressors for value in node.outputs)
    convs = [node for node in graph if node.op_type == "Conv" and node in before_nms]
    heads = set(convs) - upstream(value for node in convs for value in reads(node))
    exps = {node for node in before_nms if node.op_type == "Exp"}
    origins = _origins(graph, heads | exps)
    box_heads = frozenset().union(*(origins[node.outputs[0]] for node in exps)) - exps

    def first(what: str, sources: set[ir.Node] | frozenset[ir.Node], fits: Callable[[tuple], bool]) -> ir.Value:
        for value, found in origins.items():
            if found == sources and (shape := static_shape(value)) and fits(shape):
                return value
        raise NotUnderstood(f"no tensor holds {what}")

    raw_boxes = first("all box encodings", box_heads, lambda shape: shape[0] == 1 and shape[2:] in ((4,), (1, 4)))
    rows = shape_of(raw_boxes)[1]
    raw_scores = first("all class scores", heads - box_heads, lambda shape: shape[:-1] == (1, rows))
    boxes = first("the decoded boxes", box_heads | exps, lambda shape: (shape[-1], math.prod(shape)) == (4, 4 * rows))
    after_scores = before_nms - upstream([raw_boxes, raw_scores])
    activation = next((node for node in graph if node.op_type in ("Sigmoid", "Softmax") and node in after_scores), None)
    return Anatomy(model, *find_entry(graph), raw_boxes, raw_scores, boxes, activation, suppressors)


def _origins(graph: ir.Graph, marked: set[ir.Node]) -> dict[ir.Value, frozenset[ir.Node]]:
    """For each value after a marked node, in the graph's order, the marked nodes that it depends on."""
    origins: dict[ir.Value, frozenset[ir.Node]] = {}
    for node in graph:
        found = frozenset(marked & {node}).union(*(origins.get(value, ()) for value in reads(node)))
        if found:
            origins.update(dict.fromkeys(node.outputs, found))
    return origins


def _is_conv_padding(node: ir.Node) -> bool:
    pads = node.attributes.get_ints("pads") or constant(operand(node, 1))
    return pads is not None and len(pads) == 8 and 0 < max(pads) <= _MAX_CONV_PADDING
