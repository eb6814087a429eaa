"""The graph from pixels to boxes and scores: the `none` form, and the start of every other."""

import itertools
from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

from .. import rules
from ..core.bundle.manifest import FP32_PREFIX, Batch, Repair
from ..core.spec import KEYPOINTS, MASKS, ROTATED
from ..detector import Detector
from ..detector.head import in_onnx
from ..detector.shortlisting import Peaks, Propose
from ..graph import nodes
from ..graph.builder import Builder
from ..graph.edit import expose, reads, stays_fp32, upstream
from ..targets import Target
from . import shortlist
from .batch import rebatch
from .finishing import FLOAT, batch_axis, finish
from .normalisation import normalise
from .precision.int8 import PER_CHANNEL_OPSET
from .tuning import tuned

DECODE_PREFIX = FP32_PREFIX + "decode/"
EXTRA_OUTPUTS = {KEYPOINTS: "keypoints", ROTATED: "rotated_boxes", MASKS: "mask_weights"}


def lower_network(
    detector: Detector, target: Target, batch: Batch, for_int8: bool = False
) -> tuple[ir.Model, list[Repair]]:
    """Takes "picture" [B, 3, H, W] as RGB 0..255; gives "boxes" [B, N, 4], "scores" [B, N, C], then any extras.

    A detector that shortlists gives any "proposals", and its "origins", last.
    """
    trunk, *others = shortlist.networks(detector)
    opset = PER_CHANNEL_OPSET if for_int8 else 11
    repaired = [rules.repair(each, target, opset) for each in (tuned(trunk, for_int8), *others)]
    (model, *later), repairs = [each for each, _ in repaired], _added_up(some for _, some in repaired)
    if batch != Batch():
        model = rebatch(model, batch)
        rules.confirm_batch(model, target)
    graph, spec, axis = model.graph, detector.input, batch_axis(batch)
    trunk_nodes, raw = set(graph), list(graph.outputs)
    if detector.all(Peaks):
        _hold_tail_in_fp32(graph)  # in FP16, neighbours in a heat map would tie, and both count as peaks
    if later:
        _hold_tail_in_fp32(later[0].graph)  # so that all which TensorRT may fuse with Refine has one precision

    picture = expose(graph, ir.Value(), "picture", FLOAT, [axis, 3, spec.height, spec.width])
    normalise(Builder(graph, "input/"), picture, graph.inputs[0], spec)
    graph.inputs[0] = picture

    build = Builder(graph, DECODE_PREFIX)
    decoded = in_onnx.decode(detector.head, build, raw[: len(detector.head.outputs)])
    if detector.shortlists:
        decoded = shortlist.lower(graph, shortlist.Given(picture, raw, decoded), detector, later, target)
    # A layer of the trunk that gave the prototypes as an output could not be in FP16.
    own = [value.uses() or (at > 2 and bool(detector.head.prototypes)) for at, value in enumerate(decoded)]
    outputs = [build.op("Identity", value) if copied else value for value, copied in zip(decoded, own, strict=True)]
    graph.outputs[:] = outputs
    graph.sort()
    for node in graph:
        if node not in trunk_nodes:
            nodes.infer(node, model.opset_imports)
    rows = box_count(model)
    expose(graph, outputs[0], "boxes", FLOAT, [axis, rows, 4])
    expose(graph, outputs[1], "scores", FLOAT, [axis, rows, len(detector.classes.ids)])
    if extras := detector.extras:
        expose(
            graph,
            outputs[2],
            "masks" if extras.paste else EXTRA_OUTPUTS[extras.kind],
            FLOAT,
            [axis, rows, extras.width],
        )
    if prototypes := detector.head.prototypes:
        expose(graph, outputs[3], "prototypes", FLOAT, [axis, *prototypes.shape[1:]])
    for propose in detector.all(Propose):
        expose(graph, outputs[-2], "proposals", FLOAT, [axis, propose.selection.max_detections, 6])
    if detector.shortlists:
        expose(graph, outputs[-1], "origins", ir.DataType.INT32, [axis, rows])
    finish(model)
    return model, repairs


def _hold_tail_in_fp32(graph: ir.Graph) -> None:
    """From the last convolutions on."""
    early = upstream(value for node in graph if node.op_type == "Conv" for value in reads(node))
    for node in graph:
        if node not in early and not stays_fp32(node):
            node.name = f"{FP32_PREFIX}{node.name}"


def box_count(network: ir.Model) -> int:
    shape = network.graph.outputs[1].shape
    assert shape is not None and isinstance(count := shape[1], int)
    return count


def _added_up(by_network: Iterable[list[Repair]]) -> list[Repair]:
    counts: Counter[Repair] = Counter()
    for repair in itertools.chain.from_iterable(by_network):
        counts[repair._replace(nodes=0)] += repair.nodes
    return [repair._replace(nodes=count) for repair, count in counts.items()]
