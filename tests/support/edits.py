"""What export scripts do to a stock model's last layers. Each takes the `Export` and its outputs."""

import numpy as np

from trtfit.graph.builder import integers

TO_CORNERS = np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


def columns(*order):
    return lambda net, table, *rest: [net.op("Gather", table, integers(*order), axis=2), *rest]


def boxes_by(matrix, width):
    def edit(net, table):
        return [
            net.concat(
                [net.op("MatMul", net.slice(table, 2, 0, 4), np.float32(matrix)), net.slice(table, 2, 4, width)], 2
            )
        ]

    return edit


def folded(keep_objectness=False):
    def edit(net, table):
        products = net.op("Mul", net.slice(table, 2, 4, 5), net.slice(table, 2, 5, 99))
        return [net.concat([net.slice(table, 2, 0, 4 + keep_objectness), products], 2)]

    return edit


def best_class(objectness=None, apart=False, corners=True, label_type=1, label_shift=0):
    """`objectness` is multiplied in "before" or "after" the best class is picked."""

    def edit(net, table):
        boxes, scores = net.slice(table, 2, 0, 4), net.slice(table, 2, 5 if objectness else 4, 99)
        boxes = net.op("MatMul", boxes, TO_CORNERS) if corners else boxes
        scores = net.op("Mul", scores, net.slice(table, 2, 4, 5)) if objectness == "before" else scores
        best, label = net.reduce_max(scores, 2), net.op("ArgMax", scores, axis=2)
        label = net.op("Cast", net.op("Add", label, integers(label_shift)) if label_shift else label, to=label_type)
        best = net.op("Mul", best, net.slice(table, 2, 4, 5)) if objectness == "after" else best
        return [label, boxes, best] if apart else [net.concat([boxes, best, label], 2)]

    return edit


def with_column(make):
    return lambda net, table: [net.concat([table, make(net, table)], 2)]


def rows(order):
    return lambda net, table, *rest: [net.op("Gather", table, np.int64(order), axis=1), *rest]
