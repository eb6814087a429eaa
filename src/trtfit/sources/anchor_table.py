"""The maps of Darknet's YOLOs and of YOLOv5, as one table with a row for each anchor of each cell."""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.builder import Builder


def split_maps(build: Builder, maps: Sequence[ir.Value], rows: Sequence[int], classes: int) -> list[ir.Value]:
    """Places, sizes, objectness and classes, each [B, N, ...], from maps [B, anchors * (5 + classes), H, W]."""
    width = 5 + classes
    tables = [
        build.reshape(build.op("Transpose", value, perm=[0, 2, 3, 1]), 0, count, width)
        for value, count in zip(maps, rows, strict=True)
    ]
    table = build.concat(tables, 1)
    return [build.slice(table, 2, start, stop) for start, stop in ((0, 2), (2, 4), (4, 5), (5, width))]
