"""What each rewrite of a trunk gains, on the block that it changes, at a real model's size and in FP16.

python benchmarks/tuning.py write WORK     # needs trtfit's dependencies
python benchmarks/tuning.py time WORK      # needs a GPU, TensorRT and OpenCV
"""

import sys
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(0)


def conv(build, x, given, count, side=1):
    weights = RANDOM.standard_normal((count, given, side, side), np.float32) / side / given**0.5
    x = build.op("Conv", x, weights, np.full(count, 0.1, np.float32), kernel_shape=[side] * 2, pads=[side // 2] * 4)
    return build.op("Mul", x, build.op("Sigmoid", x))


def focus(build, x):
    """YOLOX-Nano's first layer."""
    corners = [np.array([[down, across], [416, 416], [2, 3], [2, 2]]) for across in (0, 1) for down in (0, 1)]
    return conv(build, build.concat([build.op("Slice", x, *corner) for corner in corners], 1), 12, 16, 3)


def pools(build, x):
    """YOLOX-Nano's SPP."""
    x = conv(build, x, 256, 128)
    pooled = [build.op("MaxPool", x, kernel_shape=[side] * 2, pads=[side // 2] * 4) for side in (5, 9, 13)]
    return conv(build, build.concat([x, *pooled], 1), 512, 256)


def siblings(build, x):
    """A C3 block of YOLOv5n."""
    x = conv(build, x, 64, 64)
    first, second = conv(build, x, 64, 32), conv(build, x, 64, 32)
    first = build.op("Add", first, conv(build, conv(build, first, 32, 32), 32, 32, 3))
    return conv(build, build.concat([first, second], 1), 64, 64)


def pieces(build, x):
    """A C3k2 block of YOLO11n."""
    first, second = build.node("Split", [conv(build, x, 64, 64)], {"axis": 1, "split": [32, 32]}, 2)
    third = build.op("Add", second, conv(build, conv(build, second, 32, 16, 3), 16, 32, 3))
    return conv(build, build.concat([first, second, third], 1), 96, 128)


BLOCKS = [(focus, (1, 3, 416, 416)), (pools, (1, 256, 20, 20))]
BLOCKS += [(block, (batch, 64, 80, 80)) for batch in (1, 16) for block in (siblings, pieces)]


def files(work, block, shape):
    return [work / f"{block.__name__}-{shape[0]}-{state}.onnx" for state in ("plain", "tuned")]


def write(work):
    import onnx_ir as ir

    from trtfit.graph.builder import Builder
    from trtfit.graph.fold import fold
    from trtfit.lower.tuning import tuned

    work.mkdir(parents=True, exist_ok=True)
    for block, shape in BLOCKS:
        graph = ir.Graph([ir.val("x", ir.DataType.FLOAT, shape)], [], nodes=[], opset_imports={"": 11}, name="block")
        graph.outputs.append(block(Builder(graph, ""), graph.inputs[0]))
        plain, rewritten = files(work, block, shape)
        ir.save(model := fold(ir.Model(graph, ir_version=6)), plain)
        ir.save(tuned(model), rewritten)


def time(work):
    from pipeline_contestants import Floor

    import trtfit
    from trtfit.board.device import cuda

    for block, shape in BLOCKS:
        plans = [trtfit.build(path, precision="fp16").read_bytes() for path in files(work, block, shape)]
        planes = RANDOM.standard_normal(shape, np.float32)
        with cuda.Current():
            engines = [Floor(plan, planes) for plan in plans]
            before, after = np.median([[np.median(each.compute_seconds(50)) for each in engines] for _ in range(5)], 0)
        difference = np.abs(np.subtract(*(next(iter(each.outputs.values())) for each in engines))).max()
        times = f"{before * 1e6:.1f} to {after * 1e6:.1f} us"
        print(f"{block.__name__}, batch {shape[0]}: {times}; the answers differ by {difference:.2g}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("write", "time"):
        sys.exit(__doc__)
    {"write": write, "time": time}[sys.argv[1]](Path(sys.argv[2]))
