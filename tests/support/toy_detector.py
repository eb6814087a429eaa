"""A detector small enough to write in NumPy, and a stand-in engine that runs it on the emulated GPU."""

# ruff: noqa: B905
import numpy as np

from support.emulated_gpu import array_at
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Port
from trtfit.core.bundle.manifest import Manifest, Tensor, Variant
from trtfit.core.errors import Refused
from trtfit.core.spec import Classes, InputSpec, Selection
from trtfit.core.steps.gathering import choose

SIDE, CAP = 4, 12
SELECTION = Selection(0.5, 0.3, CAP, 3)
MANIFEST = Manifest(
    "trt-8.5",
    "8.5",
    "toy.onnx",
    "toy",
    (),
    input=InputSpec(SIDE, SIDE, fit="letterbox"),
    selection=SELECTION,
    classes=Classes((1, 2, 5), ("red", "green", "blue")),
)
_CORNERS = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), axis=-1).reshape(-1, 2)
BOXES = (np.hstack([_CORNERS - 0.5, _CORNERS + 1.5]) / SIDE).astype(np.float32)
_OUTPUTS = {
    "boxes": ("float32", (SIDE * SIDE, 4)),
    "scores": ("float32", (SIDE * SIDE, 3)),
    "count": ("int32", (1,)),
    "detection_boxes": ("float32", (CAP, 4)),
    "detection_scores": ("float32", (CAP,)),
    "detection_classes": ("float32", (CAP,)),
}


def variant(form, batch):
    size = -1 if batch.dynamic else batch.max
    outputs = [Tensor(role, role, dtype, (size,) + shape) for role, (dtype, shape) in _OUTPUTS.items()]
    picture = Tensor("picture", "picture", "float32", (size, 3, SIDE, SIDE))
    return Variant("model.onnx", form, (picture,), tuple(outputs[: 2 if form == "none" else None]), batch)


def network(inputs):
    """Each pixel is a box that scores its red, green and blue."""
    planes = inputs["picture"]
    boxes, scores = np.stack([BOXES] * len(planes)), planes.reshape(len(planes), 3, -1).transpose(0, 2, 1) / 255
    return dict(plugin(boxes, scores, SELECTION), boxes=boxes, scores=scores)


def plugin(boxes, scores, selection):
    """Like TensorRT's, this NMS knows no cap for a class."""
    outputs = {role: np.zeros((len(boxes),) + shape, dtype) for role, (dtype, shape) in list(_OUTPUTS.items())[2:]}
    for item in range(len(boxes)):
        chosen = choose(boxes[item], scores[item], selection._replace(max_per_class=CAP))
        outputs["count"][item] = count = len(chosen.scores)
        for role, part in zip(("detection_boxes", "detection_scores", "detection_classes"), chosen):
            outputs[role][item, :count] = part
    return outputs


class Engine:
    """Stands in for `adapter.running.Engine`."""

    def __init__(self, graph, function=network, recordable=True):
        self.function, self.recordable, self.dynamic = function, recordable, graph.batch.dynamic
        self.ports = [
            Port(tensor.name, tensor in graph.inputs, np.dtype(tensor.dtype), tensor.shape)
            for tensor in graph.inputs + graph.outputs
        ]

    def context(self):
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._ports = engine, {port.name: port for port in engine.ports}
        self._batch = engine.ports[0].shape[0]

    def set_shape(self, name, shape):
        self._batch = shape[0]

    def shape(self, name):
        return (self._batch,) + self._ports[name].shape[1:]

    def set_addresses(self, addresses):
        self._addresses = addresses

    def enqueue(self, stream):
        if stream.address in cuda.driver()._recordings and not self._engine.recordable:
            raise Refused("operation not permitted when stream is capturing")
        views = {name: array_at(at, self.shape(name), self._ports[name].dtype) for name, at in self._addresses.items()}

        def run():
            for name, array in self._engine.function(views).items():
                if name in views:
                    views[name][:] = array

        cuda.driver().submit(stream.address, run)
