"""The PC's half of benchmarks/pipeline.py: each case's bundles, its trunk alone, and the other contestants' graphs."""

import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx_ir as ir

import trtfit
from trtfit import rules, sources, targets
from trtfit.core.bundle.manifest import FP32_PREFIX, Batch
from trtfit.core.pictures import read_picture
from trtfit.graph.builder import Builder
from trtfit.graph.edit import cut
from trtfit.graph.fold import fold
from trtfit.lower.batch import rebatch
from trtfit.lower.network import finish
from trtfit.sources.heads.tail import Tail
from trtfit.sources.hints import Hints

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", ROOT.parent / "shared"))
TARGET = os.environ.get("TRTFIT_GPU_TARGET", "jetpack-5.1")
MODELS = {
    "ssdlite": "tf1_trained_ssdlite_pedestrian/model_opset11.onnx",
    "yolo-fastest": "darknet_yolo_fastest_1.1/yolo-fastest-1.1.cfg",
    "yolov5n": "onnx_yolov5n/yolov5n.onnx",
    "yolov4": "darknet_cfgs/yolov4.cfg",
}
WITH_EXPORT = ("yolov5n", "yolo11n")  # TensorRT takes these files as they are
WIDE = (640, 384)


def prepare(work: Path, case: str) -> None:
    """A case is a model's name, perhaps with `@` and a batch; or `nms-forms`."""
    name, _, batch = ("ssdlite" if case == "nms-forms" else case).partition("@")
    folder, model = work / case, SHARED / "models" / MODELS[name] if name in MODELS else work / f"{name}.onnx"
    if (folder / "ready").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    weights = generate_weights(model, folder) if name == "yolov4" else None

    def convert(bundle: str, **options) -> None:
        options = {"target": TARGET, "nms": "none", "precision": "fp16", "weights": weights, **options}
        trtfit.convert(model, folder / bundle, batch=int(batch or 1), **options)

    if name in WITH_EXPORT:
        write_export(model, folder / "export.onnx", int(batch or 1))
    convert("none")
    if batch:
        convert("wide", size=WIDE)
    else:
        write_trunk(sources.read(model, Hints(weights=weights)).detector.trunk, folder / "trunk.onnx")
    for form in ("efficient", "batched", "plain") if case == "nms-forms" else ():
        convert(form, nms=form)
    if case == "yolov5n":
        convert("for-trtutils", nms="efficient")
        write_for_trtutils(folder)
    elif name == "yolov5n":
        convert("int8", precision="int8", images=SHARED / "coco/train2017")
    (folder / "ready").touch()


def generate_weights(cfg: Path, folder: Path) -> str:
    sys.path.insert(0, str(ROOT / "tests"))
    from support.darknet import write_weights

    write_weights(cfg, folder / "random.weights", read_picture(SHARED / "photos/dog.jpg"))
    return str(folder / "random.weights")


def write_export(model: Path, to: Path, batch: int) -> None:
    if batch == 1:
        shutil.copyfile(model, to)
    else:
        ir.save(rebatch(fold(ir.load(model)), Batch(batch, batch, batch)), to)


def write_trunk(trunk: ir.Model, to: Path) -> None:
    """Up to the last convolutions, with none of trtfit's rewrites."""
    layers = cut(trunk, list(trunk.graph.inputs), Tail(trunk, list(trunk.graph.outputs)).inputs)
    repaired, _ = rules.repair(layers, targets.find(TARGET))
    finish(repaired)
    ir.save(repaired, to)


def write_for_trtutils(folder: Path) -> None:
    """It wants EfficientNMS's four outputs and no others, with boxes in pixels.

    As in the exports made for it, the plugin takes every class's score, which spares it the choice of each box's best.
    """
    model = ir.load(folder / "for-trtutils/model.onnx")
    graph, plugin = model.graph, model.graph.outputs[0].producer()
    boxes, scores = graph.outputs[4:]
    graph.outputs[:] = plugin.outputs
    plugin.replace_input_with(0, Builder(graph, FP32_PREFIX).op("Mul", boxes, float(graph.inputs[0].shape[3])))
    plugin.replace_input_with(1, scores)
    graph.sort()
    finish(model)
    ir.save(model, folder / "trtutils.onnx")


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(prepare, [Path(sys.argv[1])] * len(sys.argv[2:]), sys.argv[2:]))
