"""The PC's half of benchmarks/pipeline.py: each model's bundles, its trunk alone, and the other contestants' graphs."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import onnx_ir as ir

import trtfit
from trtfit import rules, sources, targets
from trtfit.core.bundle.manifest import FP32_PREFIX
from trtfit.core.pictures import read_picture
from trtfit.detector.head import in_onnx
from trtfit.graph.builder import Builder
from trtfit.graph.edit import copy
from trtfit.lower.network import finish
from trtfit.lower.normalisation import normalise
from trtfit.sources.heads import anchor_maps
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
IN_GRAPH = ("efficient", "batched", "plain")
OTHER_FORMS = {"ssdlite": IN_GRAPH, "yolo-fastest": IN_GRAPH, "yolov5n": ("efficient",)}


def prepare(work: Path, name: str) -> None:
    folder, model = work / name, SHARED / "models" / MODELS[name]
    if (folder / "trunk.onnx").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    weights = generate_weights(model, folder) if name == "yolov4" else None
    for form in ("none", *OTHER_FORMS.get(name, ())):
        trtfit.convert(model, folder / form, target=TARGET, nms=form, weights=weights)
    detector = sources.read(model, Hints(weights=weights)).detector
    if name == "yolov5n":
        write_for_trtutils(folder, detector.input.width)
        with mock.patch.object(anchor_maps, "rewritten", return_value=None):
            trtfit.convert(model, folder / "as-exported", target=TARGET, nms="none")
    trunk, _ = rules.repair(detector.trunk, targets.find(TARGET))
    finish(trunk)
    if detector.head.description.boxes.layout == "maps":
        write_for_fused_decode(folder, copy(trunk), detector)
    ir.save(trunk, folder / "trunk.onnx")


def generate_weights(cfg: Path, folder: Path) -> str:
    sys.path.insert(0, str(ROOT / "tests"))
    from support.darknet import write_weights

    write_weights(cfg, folder / "random.weights", read_picture(SHARED / "photos/dog.jpg"))
    return str(folder / "random.weights")


def write_for_fused_decode(folder: Path, trunk: ir.Model, detector) -> None:
    source = trunk.graph.inputs[0]
    picture = ir.val("picture", source.dtype, source.shape)
    normalise(Builder(trunk.graph, "input/"), picture, source, detector.input)
    trunk.graph.inputs[0] = picture
    finish(trunk)
    for number, output in enumerate(trunk.graph.outputs):
        output.name = f"raw{number}"
    ir.save(trunk, folder / "fused.onnx")
    starts, spans, sizes = in_onnx.constants(detector.head)
    np.save(folder / "fused.npy", np.hstack([spans, starts, sizes]).astype(np.float32))


def write_for_trtutils(folder: Path, side: int) -> None:
    """It wants EfficientNMS's four outputs and no others, with boxes in pixels.

    As in the exports made for it, the plugin takes every class's score, which spares it the choice of each box's best.
    """
    model = ir.load(folder / "efficient/model.onnx")
    graph, plugin = model.graph, model.graph.outputs[0].producer()
    boxes, scores = graph.outputs[4:]
    graph.outputs[:] = plugin.outputs
    plugin.replace_input_with(0, Builder(graph, FP32_PREFIX).op("Mul", boxes, float(side)))
    plugin.replace_input_with(1, scores)
    graph.sort()
    finish(model)
    ir.save(model, folder / "trtutils.onnx")


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        names = sys.argv[2:] or list(MODELS)
        list(pool.map(prepare, [Path(sys.argv[1])] * len(names), names))
