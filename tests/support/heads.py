"""Tiny ONNX detectors that end as each family's export does, on a backbone of one pooling and one convolution.

Each function returns an `Export`, which also knows the boxes and scores that the model means.
"""

import numpy as np
import onnx
import onnx_ir as ir

from trtfit.graph.builder import Builder, integers
from trtfit.graph.edit import cut
from trtfit.graph.evaluate import Session
from trtfit.graph.fold import fold

WIDTH, HEIGHT = 96, 64
STRIDES = (8, 16, 32)
EXTENT = np.array([WIDTH, HEIGHT] * 2, np.float32)


class Export(Builder):
    def __init__(self, batch=1, opset=13, channels_last=False, divide_by=None, gain=1.0, front=None, edit=None):
        """`front` changes the picture before the layers. `edit` takes the outputs, and gives others in their place."""
        shape = [batch, HEIGHT, WIDTH, 3] if channels_last else [batch, 3, HEIGHT, WIDTH]
        picture = ir.val("x", ir.DataType.FLOAT, shape)
        super().__init__(ir.Graph([picture], [], nodes=[], opset_imports={"": opset}, name="tiny"), "")
        self.batch, self.channels_last, self.gain = batch, channels_last, gain
        self.edit = edit or (lambda net, *outputs: outputs)
        self.random = np.random.default_rng(0)
        picture = self.op("Div", picture, divide_by) if divide_by else picture
        picture = front(self, picture) if front else picture
        self.picture = self.op("Transpose", picture, perm=[0, 3, 1, 2]) if channels_last else picture

    def weights(self, *shape, spread=1.0):
        return self.random.normal(0, spread, shape).astype(np.float32)

    def layer(self, width, anchors=1, spread=2.0, bias=0.0):
        """[B, rows, width], from a convolution for each stride."""
        tables = []
        for stride in STRIDES:
            pooled = self.op("AveragePool", self.picture, kernel_shape=[stride] * 2, strides=[stride] * 2)
            kernel = self.weights(anchors * width, 3, 1, 1, spread=spread * self.gain)
            biases = np.full(anchors * width, bias, np.float32)
            cells = self.op("Conv", pooled, kernel - kernel.mean(axis=1, keepdims=True), biases)
            rows = WIDTH * HEIGHT // stride**2 * anchors
            tables.append(self.reshape(self.op("Transpose", cells, perm=[0, 2, 3, 1]), self.batch, rows, width))
        return self.concat(tables, 1)

    def scores(self, classes):
        return self.op("Sigmoid", self.layer(classes, spread=6, bias=-2))

    def turned(self, table):
        return self.op("Transpose", table, perm=[0, 2, 1])

    def finish(self, outputs, boxes, scores):
        """`boxes` are corners in pixels."""
        self.graph.outputs.extend(
            [*self.edit(self, *outputs), self.op("Div", boxes, EXTENT), self.op("Identity", scores)]
        )
        whole = fold(ir.Model(self.graph, ir_version=8))
        inputs, outputs = list(whole.graph.inputs), list(whole.graph.outputs)
        self.model, self._meaning = cut(whole, inputs, outputs[:-2]), cut(whole, inputs, outputs[-2:])
        return self

    def meaning(self, planes):
        """Boxes in fractions, and scores, for one normalised picture."""
        pictures = np.stack([planes.transpose(1, 2, 0) if self.channels_last else planes] * self.batch)
        return tuple(tensor[0] for tensor in Session(self._meaning)({"x": pictures}))

    def save(self, path, **metadata):
        self.model.metadata_props.update(metadata)
        onnx.save(ir.to_proto(self.model), path)
        return path


def cells(anchors=1):
    """For each row: its cell's corner in pixels, its stride and its anchor's size."""
    rows = [
        (column * stride, row * stride, stride, stride * (1 + anchor), stride * (3 - anchor))
        for stride in STRIDES
        for row, column, anchor in np.ndindex(HEIGHT // stride, WIDTH // stride, anchors)
    ]
    return [part.copy() for part in np.split(np.array([rows], np.float32), [2, 3], axis=2)]


def anchored(net, classes):
    """Centres, sizes, objectness and classes from one layer, as in Darknet and YOLOv5."""
    origins, strides, anchors = cells(3)
    raw = net.layer(5 + classes, anchors=3, spread=4, bias=-0.5)
    squashed = net.op("Sigmoid", raw)
    centres = net.op("Add", net.op("Mul", net.slice(squashed, 2, 0, 2), strides), origins)
    sizes = net.op("Mul", net.slice(squashed, 2, 2, 4), 2 * anchors)
    return centres, sizes, net.slice(squashed, 2, 4, 5), net.slice(squashed, 2, 5, 5 + classes), raw


def distances(net):
    """Centres and sizes from a softmax over the distance to each edge, as in YOLOv8."""
    origins, strides, _ = cells()
    rows = origins.shape[1]
    bins = net.op("Softmax", net.reshape(net.layer(16), net.batch, rows, 4, 4), axis=3)
    bins = net.op("Transpose", bins, perm=[0, 3, 1, 2])
    edges = net.op("Conv", bins, np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1))
    edges = net.op("Mul", net.reshape(edges, net.batch, rows, 4), strides)
    before, after = net.slice(edges, 2, 0, 2), net.slice(edges, 2, 2, 4)
    centres = net.op("Add", net.op("Mul", net.op("Sub", after, before), 0.5), origins + strides / 2)
    return centres, net.op("Add", before, after)


def yolov3():
    net = Export(channels_last=True, divide_by=255.0)
    centres, sizes, objectness, classes, _ = anchored(net, 3)
    boxes = net.corners(centres, sizes)
    return net.finish([net.concat([boxes, objectness, classes], 2)], boxes, net.op("Mul", objectness, classes))


def yolov4(classes=4, **options):
    net = Export(**options)
    centres, sizes, objectness, scores, _ = anchored(net, classes)
    boxes, scores = net.corners(centres, sizes), net.op("Mul", objectness, scores)
    return net.finish([net.reshape(net.op("Div", boxes, EXTENT), net.batch, -1, 1, 4), scores], boxes, scores)


def yolov5(classes=3, raw_maps=False, **options):
    net = Export(**options)
    centres, sizes, objectness, scores, raw = anchored(net, classes)
    outputs = [raw] * raw_maps + [net.concat([centres, sizes, objectness, scores], 2)]
    return net.finish(outputs, net.corners(centres, sizes), net.op("Mul", objectness, scores))


def yolov5_by_scale(classes=3, power=2.0, strides=STRIDES, **options):
    """Decodes each scale apart and anchor by anchor, as Ultralytics' exporter writes it."""
    net, width, tables = Export(**options), 5 + classes, []
    for stride in strides:
        rows, columns = HEIGHT // stride, WIDTH // stride
        pooled = net.op("AveragePool", net.picture, kernel_shape=[stride] * 2, strides=[stride] * 2)
        kernel = net.weights(3 * width, 3, 1, 1, spread=4)
        raw = net.op("Conv", pooled, kernel - kernel.mean(axis=1, keepdims=True))
        raw = net.op("Transpose", net.reshape(raw, net.batch, 3, width, rows, columns), perm=[0, 1, 3, 4, 2])
        places, sizes, scores = (net.slice(net.op("Sigmoid", raw), 4, *part) for part in ((0, 2), (2, 4), (4, width)))
        grid = np.stack(np.meshgrid(range(columns), range(rows)), axis=2).astype(np.float32) - 0.5
        anchors = stride * np.array([[1, 3], [2, 2], [3, 1]], np.float32).reshape(3, 1, 1, 2)
        centres = net.op("Mul", net.op("Add", net.op("Mul", places, 2.0), grid), float(stride))
        sizes = net.op("Mul", net.op("Pow", net.op("Mul", sizes, 2.0), power), anchors)
        tables.append(net.reshape(net.concat([centres, sizes, scores], 4), net.batch, 3 * rows * columns, width))
    table = net.concat(tables, 1)
    centres, sizes, objectness, scores = (net.slice(table, 2, *part) for part in ((0, 2), (2, 4), (4, 5), (5, width)))
    return net.finish([table], net.corners(centres, sizes), net.op("Mul", objectness, scores))


def yolov6():
    net = Export()
    (centres, sizes), scores = distances(net), net.scores(3)
    table = net.concat([centres, sizes, np.ones_like(cells()[1]), scores], 2)
    return net.finish([table], net.corners(centres, sizes), scores)


def yolov8(classes=3, rows_first=False, apart=False, extra=0, **options):
    net = Export(**options)
    (centres, sizes), scores = distances(net), net.scores(classes)
    boxes = net.corners(centres, sizes)
    table = net.concat([centres, sizes, scores, *([net.layer(extra)] if extra else [])], 2)
    return net.finish([boxes, scores] if apart else [table if rows_first else net.turned(table)], boxes, scores)


def yolov10(classes=3, best_only=False, listed=20):
    net = Export()
    boxes, scores = net.corners(*distances(net)), net.scores(classes)
    pool = net.reduce_max(scores, 2) if best_only else scores
    best, places = net.node("TopK", [net.reshape(pool, 1, -1, 1), integers(listed)], {"axis": 1}, outputs=2)
    rows = places if best_only else net.op("Div", places, integers(classes))
    if best_only:
        columns = net.op("GatherElements", net.op("ArgMax", scores, axis=2), rows, axis=1)
    else:
        columns = net.op("Mod", places, integers(classes))
    picked = net.op("GatherElements", boxes, net.op("Tile", rows, integers(1, 1, 4)), axis=1)
    return net.finish([net.concat([picked, best, net.op("Cast", columns, to=1)], 2)], boxes, scores)


def yolox(classes=3, decoded=False, gain=1 / 255, **options):
    net = Export(gain=gain, **options)
    origins, strides, _ = cells()
    raw, objectness, scores = net.layer(4), net.op("Sigmoid", net.layer(1, bias=1)), net.scores(classes)
    centres = net.op("Add", net.op("Mul", net.slice(raw, 2, 0, 2), strides), origins)
    sizes = net.op("Mul", net.op("Exp", net.slice(raw, 2, 2, 4)), strides)
    table = net.concat([*([centres, sizes] if decoded else [raw]), objectness, scores], 2)
    return net.finish([table], net.corners(centres, sizes), net.op("Mul", objectness, scores))


def ssd(classes=3, decoded=True, trained_background=None, **options):
    """`trained_background` is the channel that wins nearly everywhere, as it does after training."""
    net = Export(**options)
    bias = np.tile(6.0 * (np.arange(1 + classes) == trained_background), 2)
    origins, strides, priors = cells(2)
    raw, scores = net.layer(4, anchors=2), net.op("Softmax", net.layer(1 + classes, anchors=2, bias=bias), axis=2)
    centres = net.op("Add", net.op("Mul", net.slice(raw, 2, 0, 2), 0.1 * priors), origins + strides / 2)
    sizes = net.op("Mul", net.op("Exp", net.op("Mul", net.slice(raw, 2, 2, 4), 0.2)), priors)
    boxes = net.corners(centres, sizes)
    outputs = [scores, net.op("Div", boxes, EXTENT) if decoded else raw]
    first = int(trained_background != classes)
    return net.finish(outputs, boxes, net.slice(scores, 2, first, first + classes))


def detr(classes=5, reference_points=False, **options):
    net = Export(**options)
    memory = net.layer(8)
    attention = net.op("Softmax", net.op("MatMul", net.weights(1, 10, 8), net.turned(memory)), axis=2)
    states = net.op("MatMul", attention, memory)
    logits, places = (
        net.op("Add", net.op("MatMul", states, net.weights(8, width, spread=spread)), net.weights(width))
        for width, spread in ((classes + 1, 1), (4, 0.1))
    )
    places = net.op("Sigmoid", net.op("Add", places, net.weights(1, 10, 4)) if reference_points else places)
    boxes = net.op("Mul", net.corners(net.slice(places, 2, 0, 2), net.slice(places, 2, 2, 4)), EXTENT)
    if reference_points:
        return net.finish([logits, places], boxes, net.op("Sigmoid", logits))
    return net.finish([logits, places, states], boxes, net.slice(net.op("Softmax", logits, axis=2), 2, 0, classes))


def bare_table():
    """The shape of a YOLO's output, and nothing that shows which."""
    net = Export()
    table = net.op("Sigmoid", net.layer(7))
    places = net.op("Mul", net.slice(table, 2, 0, 4), EXTENT)
    boxes, scores = net.corners(net.slice(places, 2, 0, 2), net.slice(places, 2, 2, 4)), net.slice(table, 2, 4, 7)
    return net.finish([net.concat([places, scores], 2)], boxes, scores)


def anchor_free_table():
    """Distances and classes from one layer, so that its first class stands where a YOLOv5 has its objectness."""
    net = Export()
    origins, strides, _ = cells()
    raw = net.layer(7)
    edges, scores = (
        net.op("Mul", net.op("Softplus", net.slice(raw, 2, 0, 4)), strides),
        net.op("Sigmoid", net.slice(raw, 2, 4, 7)),
    )
    middles = origins + strides / 2
    boxes = net.concat(
        [net.op("Sub", middles, net.slice(edges, 2, 0, 2)), net.op("Add", middles, net.slice(edges, 2, 2, 4))], 2
    )
    return net.finish([net.concat([boxes, scores], 2)], boxes, scores)
