"""The graph from pixels to boxes and scores: the `none` form, and the start of every other."""

import onnx_ir as ir

from .. import rules
from ..core.bundle.manifest import FP32_PREFIX, Batch, Repair
from ..core.spec import KEYPOINTS, MASKS, ROTATED
from ..detector import Detector
from ..detector.head import in_onnx
from ..graph import nodes
from ..graph.builder import Builder
from ..graph.edit import copy, expose, tidy
from ..graph.evaluate import NEWEST_IR_VERSION
from ..graph.saving import ir_version
from ..targets import Target
from .batch import rebatch
from .normalisation import normalise

FLOAT = ir.DataType.FLOAT
DECODE_PREFIX = FP32_PREFIX + "decode/"
EXTRA_OUTPUTS = {KEYPOINTS: "keypoints", ROTATED: "rotated_boxes", MASKS: "mask_weights"}


def batch_axis(batch: Batch) -> int | str:
    return "batch" if batch.dynamic else batch.max


def lower_network(
    detector: Detector, target: Target, batch: Batch, lowest_opset: int = 11
) -> tuple[ir.Model, list[Repair]]:
    """Takes "picture" [B, 3, H, W] as RGB 0..255; gives "boxes" [B, N, 4], "scores" [B, N, C], then any extras."""
    model, repairs = rules.repair(copy(detector.trunk), target, lowest_opset)
    if batch != Batch():
        model = rebatch(model, batch)
        rules.confirm_batch(model, target)
    graph, spec, axis = model.graph, detector.input, batch_axis(batch)
    trunk_nodes = set(graph)

    picture = expose(graph, ir.Value(), "picture", FLOAT, [axis, 3, spec.height, spec.width])
    normalise(Builder(graph, "input/"), picture, graph.inputs[0], spec)
    graph.inputs[0] = picture

    build = Builder(graph, DECODE_PREFIX)
    decoded = in_onnx.decode(detector.head, build, list(graph.outputs))
    # A layer of the trunk that gave the prototypes as an output could not be in FP16.
    outputs = [build.op("Identity", value) if value.uses() or at > 2 else value for at, value in enumerate(decoded)]
    graph.outputs[:] = outputs
    graph.sort()
    for node in graph:
        if node not in trunk_nodes:
            nodes.infer(node, model.opset_imports)
    rows = box_count(model)
    expose(graph, outputs[0], "boxes", FLOAT, [axis, rows, 4])
    expose(graph, outputs[1], "scores", FLOAT, [axis, rows, len(detector.classes.ids)])
    if extras := detector.extras:
        expose(graph, outputs[2], EXTRA_OUTPUTS[extras.kind], FLOAT, [axis, rows, extras.width])
    if prototypes := detector.head.prototypes:
        expose(graph, outputs[3], "prototypes", FLOAT, [axis, *prototypes.shape[1:]])
    finish(model)
    return model, repairs


def box_count(network: ir.Model) -> int:
    shape = network.graph.outputs[1].shape
    assert shape is not None and isinstance(count := shape[1], int)
    return count


def finish(model: ir.Model) -> None:
    """Makes a graph ready to be written."""
    tidy(model)
    used = {node.domain for node in model.graph.all_nodes()} | {""}
    for domain in set(model.opset_imports) - used:
        del model.opset_imports[domain]
    model.ir_version = min(ir_version(model.opset_imports[""]), NEWEST_IR_VERSION)
    model.producer_name = "trtfit"
