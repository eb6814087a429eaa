"""The PC's half of the GPU tests: writes their bundles, and the reference plugins' answers, into a folder."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import TensorProto, helper
from PIL import Image
from support import zoo
from support.families import FAMILIES, OWN_EXPORTS
from support.sample import write_scenes
from support.small_graphs import clipped_chain

import trtfit
from trtfit.graph.evaluate import Session
from trtfit.graph.plugins import PLUGINS
from trtfit.lower.precision import int8

SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", Path(__file__).resolve().parents[3] / "shared"))
TARGET = os.environ.get("TRTFIT_GPU_TARGET", "jetpack-5.1")
SAMPLE = Path(trtfit.__file__).parent / "sample/shapes_ssd.onnx"
PEDESTRIAN = SHARED / "models/tf1_trained_ssdlite_pedestrian/model_opset11.onnx"
FASTEST = SHARED / "models/darknet_yolo_fastest_1.1/yolo-fastest-1.1.cfg"
FORMS = ("efficient", "batched", "plain", "none")

# Bundles whose names start alike share their network, and so its timings.
BUNDLES = {
    **{"sample-" + form: (SAMPLE, {"nms": form}) for form in FORMS},
    "sample-logits": (SAMPLE, {"nms": "efficient", "target": "jetpack-4.6.1"}),
    "sample-deepstream": (SAMPLE, {"consumer": "deepstream"}),
    **{
        "sample-detectnet-" + form: (SAMPLE, {"nms": form, "consumer": "jetson-inference", "target": "jetpack-6.2"})
        for form in ("efficient", "none")
    },
    "sample-quantised": (SAMPLE, {"precision": "int8", "images": "scenes"}),
    "sample-calibrated": (SAMPLE, {"precision": "int8", "images": "scenes", "target": "trt-7.1"}),
    **{"ranged-" + form: (SAMPLE, {"nms": form, "batch": (1, 2, 4)}) for form in FORMS},
    "triple-batched": (SAMPLE, {"nms": "batched", "batch": 3, "target": "trt-7.1"}),
    **{"pedestrian-" + form: (PEDESTRIAN, {"nms": form}) for form in FORMS},
    "pedestrian-old": (PEDESTRIAN, {"nms": "batched", "target": "trt-7.1"}),
    "fastest": (FASTEST, {"nms": "none"}),
    "fastest-quantised": (FASTEST, {"nms": "none", "precision": "int8", "images": SHARED / "coco/train2017"}),
    **{name: (SHARED / "models" / file, {"nms": "none"}) for name, file in FAMILIES.items()},
    "yolox": (SHARED / "models/onnx_yolox_nano/yolox_nano.onnx", {"nms": "none"}),
    "ultraface": (SHARED / "models/onnx_ultraface/version-RFB-320.onnx", {"nms": "none"}),
}
BUNDLES.update({name: (name, {}) for name in OWN_EXPORTS})
BUNDLES["yolov4"] = (SHARED / "models" / FAMILIES["yolov4"], {"batch": (1, 8, 8)})

BOXES, CLASSES, KEPT = 300, 4, 40
EFFICIENT = {"score_threshold": 0.25, "iou_threshold": 0.5, "max_output_boxes": KEPT, "background_class": -1}
EFFICIENT.update(score_activation=0, box_coding=0)
BATCHED = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": CLASSES, "topK": BOXES, "keepTopK": KEPT}
BATCHED.update(scoreThreshold=0.25, iouThreshold=0.5, isNormalized=1, clipBoxes=0, scoreBits=16, caffeSemantics=1)
PLUGIN_CASES = {
    "efficient": ("EfficientNMS_TRT", EFFICIENT),
    "efficient-options": ("EfficientNMS_TRT", dict(EFFICIENT, score_activation=1, box_coding=1, background_class=0)),
    "batched": ("BatchedNMS_TRT", BATCHED),
    "batched-options": ("BatchedNMS_TRT", dict(BATCHED, topK=50, clipBoxes=1, backgroundLabelId=0)),
    "batched-dynamic": ("BatchedNMSDynamic_TRT", BATCHED),
}


def convert(folder, name):
    model, options = BUNDLES[name]
    if model in zoo.NAMES:
        model = zoo.unpack(model, folder / "zoo" / model)
    if "images" in options:
        options = dict(options, images=folder / options["images"])
    if model.exists() and not (folder / name).exists():
        trtfit.convert(model, folder / name, **{"target": TARGET, **options})


def plugin_inputs():
    """Four pictures: scattered boxes, crowds, nothing, and a score and an overlap exactly on their thresholds."""
    random = np.random.RandomState(0)
    centres, sizes = random.uniform(0, 1, (4, BOXES, 2)), random.uniform(0.1, 0.3, (4, BOXES, 2))
    centres[1] = centres[1, random.randint(0, 3, BOXES)] + random.normal(0, 0.01, (BOXES, 2))
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=2)
    scores = random.permutation(4 * BOXES * CLASSES).reshape(4, BOXES, CLASSES) / (4 * BOXES * CLASSES)
    scores[2:] = 0.01
    boxes[3, :3] = [[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.25], [0.75, 0.75, 1, 1]]
    scores[3, :3, 1] = 0.75, 0.5, 0.25
    return boxes.astype(np.float32), scores.astype(np.float32)


def write_plugin_case(folder, name):
    plugin, fields = PLUGIN_CASES[name]
    boxes, scores = plugin_inputs()
    if fields.get("score_activation"):
        scores = (scores * 8 - 6).astype(np.float32)
    inputs = {"boxes": boxes if plugin == "EfficientNMS_TRT" else boxes[:, :, None], "scores": scores}
    answers = PLUGINS[plugin](fields, *inputs.values())
    outputs = dict(zip(("count", "kept_boxes", "kept_scores", "kept_classes"), answers))
    node = helper.make_node(plugin, list(inputs), list(outputs), domain="trt.plugins", plugin_version="1", **fields)
    sides = [
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in side.items()]
        for side in (inputs, outputs)
    ]
    save(helper.make_graph([node], name, *sides), folder / "plugin-{}.onnx".format(name))
    np.savez(folder / "plugin-{}.npz".format(name), **inputs, **outputs)


def write_raw_models(folder):
    """Models that are no detectors: one with a free batch, and one whose output's size depends on the data."""
    for operator, shape, kind, result in (
        ("Sigmoid", ["batch", 5], TensorProto.FLOAT, ["batch", 5]),
        ("NonZero", [2, 5], TensorProto.INT64, [2, "found"]),
    ):
        source, output = (
            helper.make_tensor_value_info("x", TensorProto.FLOAT, shape),
            helper.make_tensor_value_info("y", kind, result),
        )
        path = folder / (operator.lower() + ".onnx")
        save(helper.make_graph([helper.make_node(operator, ["x"], ["y"])], operator, [source], [output]), path)
    if not (folder / "raw").exists():
        trtfit.convert(folder / "sigmoid.onnx", folder / "raw", target=TARGET, batch=(1, 2, 2))


def write_clips(folder):
    network, inputs = clipped_chain()
    quantised = int8.quantise(network, int8.calibrate(network, inputs))
    ir.save(quantised, folder / "clips.onnx")
    np.savez(folder / "clips.npz", picture=inputs[:1], expected=Session(quantised)({"picture": inputs[:1]})[0])


def write_photos(folder):
    """Decoded here, since an old Pillow's libjpeg gives other pixels than the references were made from."""
    (folder / "photos").mkdir(exist_ok=True)
    for path in SHARED.glob("photos/*.jpg"):
        Image.open(path).save(folder / "photos" / (path.stem + ".png"))


def save(graph, path):
    opsets = [helper.make_opsetid("", 11)] + [helper.make_opsetid(node.domain, 1) for node in graph.node if node.domain]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=6), path)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "scenes").exists():
        write_scenes(folder / "scenes", 12)
    write_photos(folder)
    with ProcessPoolExecutor() as pool:
        jobs = {name: pool.submit(convert, folder, name) for name in BUNDLES}
        jobs.update({"plugin-" + name: pool.submit(write_plugin_case, folder, name) for name in PLUGIN_CASES})
        jobs.update(raw=pool.submit(write_raw_models, folder), clips=pool.submit(write_clips, folder))
    for name, job in jobs.items():
        if job.exception():  # its tests fail, and the others still run
            print("{} was not made: {!r}".format(name, job.exception()), file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
