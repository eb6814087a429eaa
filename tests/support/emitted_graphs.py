"""The graphs that `convert` writes for a target, made by its own lowering but without its verification."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from PIL import Image

import trtfit
from support import sample
from support.node_tests import NodeTest
from trtfit import consumers, rules, sources
from trtfit.conversion.consumer_graphs import consumer_graphs
from trtfit.conversion.detector_bundle import LOWEST_DEFAULT_THRESHOLD
from trtfit.core.bundle.manifest import Batch
from trtfit.graph.emitted import Emitted
from trtfit.graph.fold import fold
from trtfit.graph.inlining import inlined
from trtfit.lower import nms
from trtfit.lower.network import box_count, lower_network
from trtfit.lower.nms.stage import Task
from trtfit.rules import sizing
from trtfit.sources.hints import Hints
from trtfit.sources.lifted import Lifted

BATCHES = {"batch-3": Batch(3, 3, 3), "batch-1:2:4": Batch(1, 2, 4)}


def without_weights(proto):
    """Zeros in place of learnt weights, which pack into nothing."""
    learnt = {node.input[1] for node in proto.graph.node if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")}
    for tensor in proto.graph.initializer:
        if tensor.name in learnt and tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.zeros(tensor.dims, np.float32), tensor.name))
    return proto


def read(path):
    """A Detector; or, where it is none, the model with its shapes fixed."""
    with contextlib.redirect_stderr(io.StringIO()):
        source = sources.read(path, Hints())
    if isinstance(source, Lifted):
        detector = source.detector
        threshold = max(detector.selection.score_threshold, LOWEST_DEFAULT_THRESHOLD)
        return detector.selecting(detector.selection._replace(score_threshold=threshold))
    size = (320, 320) if sizing.needs_size(source.model) else None
    return fold(inlined(source.model), sizing.input_shapes(source.model, size, 1))


def _parsed_only(name, model):
    return NodeTest(name, without_weights(ir.to_proto(model)), {}, [])


def _answered(name, model, feeds):
    answers = Emitted(model)(feeds)
    return NodeTest(name, ir.to_proto(model), feeds, [answers[value.name] for value in model.graph.outputs])


def _lowered(detector, target, batch):
    """The network, its task, and the NMS forms that can do it."""
    network, _ = lower_network(detector, target, batch)
    task = Task(target, detector.selection, batch, box_count(network), len(detector.classes.ids))
    forms = []
    for form in ["none"] if detector.extras else target.tensorrt.nms_forms:
        with contextlib.suppress(trtfit.BadInput):
            forms.append(nms.choose(task, form))
    return network, task, forms


def family_graphs(name, source, target):
    """In each NMS form, and each form's stage alone, to be parsed."""
    if isinstance(source, ir.Model):
        yield _parsed_only(f"{name}/raw", rules.repair(ir.from_proto(ir.to_proto(source)), target)[0])
        return
    network, task, forms = _lowered(source, target, Batch())
    network = ir.from_proto(without_weights(ir.to_proto(network)))
    for form in forms:
        model = nms.with_nms(network, form, task)
        yield NodeTest(f"{name}/{form}", ir.to_proto(model), {}, [])
        if form != "none":
            yield _parsed_only(f"{name}/stage-{form}", nms.stage_of(model))


def _pixels(detector, picture, count):
    with Image.open(picture) as image:
        pixels = np.asarray(image.convert("RGB").resize((detector.input.width, detector.input.height)))
    items = [np.roll(pixels, 8 * index, axis=1) for index in range(count)]
    return np.stack(items).transpose(0, 3, 1, 2).astype(np.float32)


def whole_graph(name, detector, target, picture):
    """With its weights, from a picture to boxes and scores, to be built and run."""
    network, task, _ = _lowered(detector, target, Batch())
    return _answered(f"{name}/whole", nms.with_nms(network, "none", task), {"picture": _pixels(detector, picture, 1)})


def _scattered(task, count):
    """A few dozen boxes whose scores are far apart, so that one order is right."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, 0.6, (count, task.rows, 2))
    boxes = np.concatenate([corners, corners + random.uniform(0.2, 0.4, corners.shape)], axis=2)
    scores = np.zeros((count, task.rows * task.classes))
    for row in scores:
        row[random.choice(row.size, 40, replace=False)] = np.linspace(0.35, 0.95, 40)
    return {"boxes": boxes.astype("f4"), "scores": scores.reshape(count, task.rows, -1).astype("f4")}


def sample_graphs(target):
    """The sample in every form, batch, consumer and precision. Its stages are to be built and run."""
    detector = read(sample.MODEL)
    for label, batch in {"batch-1": Batch(), **BATCHES}.items():
        network, task, forms = _lowered(detector, target, batch)
        for form in forms:
            model = nms.with_nms(network, form, task)
            yield _parsed_only(f"sample/{label}/{form}", model)
            if form != "none":
                stage = nms.stage_of(model)
                yield _answered(f"sample/{label}/stage-{form}", stage, _scattered(task, batch.opt))
        for consumer in consumers.CONSUMERS:
            try:
                consumer.batch(batch)
            except trtfit.BadInput:
                continue
            for form in (form for form in forms if form in consumer.forms):
                graph = consumer_graphs(consumer, network, form, task, detector, None)[0]
                yield _parsed_only(f"sample/{label}/{consumer.name}-{form}", graph.model)
    yield from _int8_graphs(target)


def _int8_graphs(target):
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        images, bundle = Path(scratch) / "images", Path(scratch) / "bundle"
        sample.write_scenes(images, 8)
        trtfit.convert(sample.MODEL, bundle, target=target.name, precision="int8", images=images, max_loss=100)
        return [NodeTest(f"sample/int8/{path.stem}", onnx.load(path), {}, []) for path in sorted(bundle.glob("*.onnx"))]
