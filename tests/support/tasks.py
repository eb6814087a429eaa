"""Tiny exports with extras, with an NMS of their own, and of a few families more. See `heads`."""

import numpy as np
import onnx_ir as ir

from support.heads import EXTENT, HEIGHT, STRIDES, WIDTH, Export, cells, distances, yolov5_by_scale
from trtfit.graph.builder import Builder, integers
from trtfit.graph.edit import cut
from trtfit.graph.evaluate import Session
from trtfit.graph.fold import fold


class Task(Export):
    def carrying(self, outputs, boxes, scores, *extras):
        """`extras` are as the bundle's graph should give them."""
        self.graph.outputs.extend(self.op("Identity", each) for each in extras)
        whole = fold(ir.Model(self.graph, ir_version=8))
        self._extras = cut(whole, list(whole.graph.inputs), list(whole.graph.outputs))
        del self.graph.outputs[:]
        return self.finish(outputs, boxes, scores)

    def extras(self, planes):
        return [tensor[0] for tensor in Session(self._extras)({"x": planes[None]})]

    def points(self, raw, origins, sizes, count, point_size):
        """In pixels, and in fractions."""
        parts = []
        for at in range(0, count * point_size, point_size):
            parts.append(self.op("Add", self.op("Mul", self.slice(raw, 2, at, at + 2), sizes), origins))
            parts += [self.op("Sigmoid", self.slice(raw, 2, at + 2, at + 3))] * (point_size - 2)
        pixels = self.concat(parts, 2)
        return pixels, self.op("Div", pixels, np.tile(np.float32([WIDTH, HEIGHT, 1][:point_size]), count))

    def prototypes(self, count):
        pooled = self.op("AveragePool", self.picture, kernel_shape=[4, 4], strides=[4, 4])
        return self.op("Conv", pooled, self.weights(count, 3, 1, 1), self.weights(count, spread=0.3))

    def ending(self, boxes, scores, more, end):
        """As Ultralytics' plain export, as a table of rows, or as its list of the best."""
        table = self.concat([boxes, scores, more], 2)
        if end != "listed":
            return self.turned(table) if end == "columns" else table
        best, rows = self.node("TopK", [self.reduce_max(scores, 2), integers(20)], {"axis": 1}, outputs=2)
        rows, classes = self.reshape(rows, 20), self.op("Cast", self.op("ArgMax", scores, axis=2), to=1)
        boxes, classes, more = (self.op("Gather", each, rows, axis=1) for each in (boxes, classes, more))
        return self.concat([boxes, best, classes, more], 2)


def _upright(net, end):
    centres, sizes = distances(net)
    corners = net.corners(centres, sizes)
    return corners, net.concat([centres, sizes], 2) if end == "columns" else corners


def pose(classes=1, count=4, point_size=3, end="columns"):
    net, (origins, strides, _) = Task(), cells()
    (corners, boxes), scores = _upright(net, end), net.scores(classes)
    pixels, fractions = net.points(net.layer(count * point_size), origins, 2 * strides, count, point_size)
    return net.carrying([net.ending(boxes, scores, pixels, end)], corners, scores, fractions)


def seg(classes=3, count=6, end="columns", prototypes=None):
    net = Task()
    (corners, boxes), scores = _upright(net, end), net.scores(classes)
    weights, maps = net.layer(count), net.prototypes(prototypes or count)
    return net.carrying([net.ending(boxes, scores, weights, end), maps], corners, scores, weights, maps)


def obb(classes=2, end="columns", told=lambda net, angles: angles):
    """`told` changes the angles that the export gives."""
    net, (origins, strides, _) = Task(), cells()
    (centres, sizes), scores = distances(net), net.scores(classes)
    angles = net.op("Mul", net.op("Sub", net.op("Sigmoid", net.layer(1)), 0.25), np.pi)
    cos, sin, middles = net.op("Cos", angles), net.op("Sin", angles), origins + strides / 2
    x, y = (net.slice(net.op("Sub", centres, middles), 2, at, at + 1) for at in (0, 1))
    turned = [
        net.op(sign, net.op("Mul", x, a), net.op("Mul", y, b)) for sign, a, b in (("Sub", cos, sin), ("Add", sin, cos))
    ]
    centres = net.op("Add", net.concat(turned, 2), middles)
    swapped = net.op("Gather", sizes, integers(1, 0), axis=2)
    spans = net.op("Add", net.op("Mul", sizes, net.op("Abs", cos)), net.op("Mul", swapped, net.op("Abs", sin)))
    boxes = net.concat([centres, sizes], 2)
    output = net.ending(boxes, scores, told(net, angles), end)
    return net.carrying([output], net.corners(centres, spans), scores, net.concat([boxes, angles], 2))


def _yolov5(net, width):
    (origins, strides, anchors), raw = cells(3), net.layer(width, anchors=3, spread=4)
    doubled = net.op("Mul", net.op("Sigmoid", raw), 2.0)
    centres = net.op("Add", net.op("Mul", net.slice(doubled, 2, 0, 2), strides), origins - strides / 2)
    sizes = net.op("Mul", net.op("Pow", net.slice(doubled, 2, 2, 4), 2.0), anchors)
    return raw, centres, sizes, net.op("Sigmoid", net.slice(raw, 2, 4, 5))


def yolov5_seg(classes=3, count=6):
    net = Task()
    raw, centres, sizes, objectness = _yolov5(net, 5 + classes + count)
    scores, weights = net.op("Sigmoid", net.slice(raw, 2, 5, 5 + classes)), net.slice(raw, 2, 5 + classes, 999)
    outputs = [net.concat([centres, sizes, objectness, scores, weights], 2), net.prototypes(count)]
    return net.carrying(outputs, net.corners(centres, sizes), net.op("Mul", objectness, scores), weights, outputs[1])


def yolov5_face():
    net, (origins, _, anchors) = Task(), cells(3)
    raw, centres, sizes, objectness = _yolov5(net, 16)
    pixels, fractions = net.points(net.slice(raw, 2, 5, 15), origins, anchors, 5, 2)
    scores = net.op("Sigmoid", net.slice(raw, 2, 15, 16))
    table = net.concat([centres, sizes, objectness, pixels, scores], 2)
    return net.carrying([table], net.corners(centres, sizes), net.op("Mul", objectness, scores), fractions)


def _maps(net, stride, *widths):
    pooled = net.op("AveragePool", net.picture, kernel_shape=[stride] * 2, strides=[stride] * 2, ceil_mode=1)
    return [net.op("Conv", pooled, net.weights(width, 3, 1, 1, spread=net.gain)) for width in widths]


def _rows(net, maps, width):
    return net.reshape(net.op("Transpose", maps, perm=[0, 2, 3, 1]), 1, -1, width)


def _bare(net, outputs):
    """Its head is not in the file, so it has no meaning of its own."""
    return net.finish(outputs, net.layer(4), net.scores(1))


def raw_levels(widths, anchors=1, strides=STRIDES, order=lambda outputs: outputs):
    """An output for each kind of number and level. A negative width has been through a sigmoid."""
    net, outputs = Export(), []
    for width in widths:
        tables = [_rows(net, *_maps(net, stride, anchors * abs(width)), abs(width)) for stride in strides]
        outputs += [net.op("Sigmoid", table) if width < 0 else table for table in tables]
    return _bare(net, order(outputs))


def raw_table(widths, strides=STRIDES):
    """The same in one output."""
    net, kinds = Export(), []
    for width in widths:
        table = net.concat([_rows(net, *_maps(net, stride, abs(width)), abs(width)) for stride in strides], 1)
        kinds.append(net.op("Sigmoid", table) if width < 0 else table)
    return _bare(net, [net.concat(kinds, 2)])


def raw_maps(*widths):
    """A map for each level, joined from a layer for each width."""
    net = Export()
    return _bare(net, [net.concat(_maps(net, stride, *widths), 1) for stride in STRIDES])


def picodet():
    net, edges, scores, middles = Export(), [], [], []
    for stride in (8, 16, 32, 64):
        bins, logits = _maps(net, stride, 32, 3)
        shares = net.op("Softmax", net.reshape(_rows(net, bins, 32), 1, -1, 4, 8), axis=3)
        edges.append(net.op("MatMul", shares, stride * np.arange(8, dtype=np.float32)))
        scores.append(net.op("Sigmoid", _rows(net, logits, 3)))
        middles += [
            (np.array(cell[::-1] * 2) + 0.5) * stride for cell in np.ndindex(-(-HEIGHT // stride), -(-WIDTH // stride))
        ]
    boxes = net.op("Add", net.op("Mul", net.concat(edges, 1), np.float32([-1, -1, 1, 1])), np.float32([middles]))
    scores = net.concat(scores, 1)
    return net.finish([boxes, net.turned(scores)], boxes, scores)


def with_scale_factor(export, operator="Div"):
    """Paddle's second input."""
    graph = export.model.graph
    graph.inputs.append(scale := ir.val("scale_factor", ir.DataType.FLOAT, [1, 2]))
    build, boxes = Builder(graph, "paddle/"), graph.outputs[0]
    graph.outputs[0] = build.op(operator, boxes, build.op("Gather", scale, integers(1, 0, 1, 0), axis=1))
    graph.outputs[0].type, graph.outputs[0].shape = boxes.type, boxes.shape
    return export


def rf_detr():
    net = Export(opset=16)
    patches = net.op("Conv", net.picture, net.weights(8, 3, 16, 16, spread=0.05), strides=[16, 16])
    memory = _rows(net, patches, 8)
    memory = net.op("MatMul", net.op("Softmax", net.op("MatMul", memory, net.turned(memory)), axis=2), memory)
    _, best = net.node("TopK", [net.reduce_max(memory, 2), integers(10)], {"axis": 1}, outputs=2)
    sampled = net.op("GridSample", patches, net.weights(1, 10, 1, 2, spread=0.5))
    states = net.op("Add", _rows(net, sampled, 8), net.op("Mul", net.op("Cast", best, to=1), 0.0))
    logits, raw = (net.op("MatMul", states, net.weights(8, width, spread=0.3)) for width in (5, 4))
    centres = net.op("Add", net.op("Mul", net.slice(raw, 2, 0, 2), 0.05), net.weights(1, 10, 2, spread=0.1) + 0.5)
    sizes = net.op("Mul", net.op("Exp", net.slice(raw, 2, 2, 4)), 0.2)
    boxes = net.op("Mul", net.corners(centres, sizes), EXTENT)
    return net.finish([net.concat([centres, sizes], 2), logits], boxes, net.op("Sigmoid", logits))


def with_own_nms(ending, classes=3):
    """A YOLOv7 whose table goes through `ending`, which takes a builder, centres, sizes, objectness and classes."""
    export = yolov5_by_scale(classes)
    graph = export.model.graph
    build, table = Builder(graph, "end/"), graph.outputs[0]
    parts = (build.slice(table, 2, *part) for part in ((0, 2), (2, 4), (4, 5), (5, 5 + classes)))
    graph.outputs[:] = ending(build, *parts)
    for value in graph.outputs:
        value.type = value.type or ir.TensorType(ir.DataType.FLOAT)
    return export


def standard_nms(threshold=0.2, overlap=0.6, cap=30, apart=200.0, lone=False, change=lambda build, boxes: boxes):
    """As YOLOv7's --end2end for ONNX Runtime: rows of picture, box, class and score."""

    def ending(build, centres, sizes, objectness, classes):
        boxes, scores = build.corners(centres, sizes), objectness if lone else build.op("Mul", classes, objectness)
        best, ids = build.reduce_max(scores, 2), build.op("Cast", build.op("ArgMax", scores, axis=2), to=1)
        moved = build.op("Add", change(build, boxes), build.op("Mul", ids, apart))
        limits = integers(cap), np.float32([overlap]), np.float32([threshold])
        picked = build.op("NonMaxSuppression", moved, build.op("Transpose", best, perm=[0, 2, 1]), *limits)
        rows = build.op("Gather", picked, np.array(2), axis=1)
        table = build.concat([build.op("Mul", best, 0.0), boxes, ids, best], 2)
        return [build.reshape(build.op("Gather", table, rows, axis=1), -1, 7)]

    return ending


def plugin(name, corners=False, logits=False, **fields):
    def ending(build, centres, sizes, objectness, classes):
        boxes = build.corners(centres, sizes) if corners else build.concat([centres, sizes], 2)
        scores = build.op("Mul", classes, objectness)
        if logits:
            scores = build.op("Log", build.op("Div", scores, build.op("Sub", 1.0, scores)))
        boxes = boxes if name == "EfficientNMS_TRT" else build.reshape(boxes, 1, -1, 1, 4)
        build.graph.opset_imports["TRT"] = 1
        return build.node(name, [boxes, scores], fields, outputs=2 if name == "TRTBatchedNMS" else 4, domain="TRT")

    return ending
