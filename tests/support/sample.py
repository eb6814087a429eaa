"""The shapes SSD that ships with trtfit: a real Object Detection API export, with ground truth."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

import trtfit
from support.answers import assert_same

FOLDER = Path(trtfit.__file__).parent / "sample"
MODEL, PICTURE = FOLDER / "shapes_ssd.onnx", FOLDER / "picture.png"
TRUTH = json.loads((FOLDER / "truth.json").read_text())["detections"]


def assert_finds_the_shapes(detections, overlap=0.8):
    records = [each if isinstance(each, dict) else each._asdict() for each in detections]
    sure = [each for each in records if each["score"] > 0.5]
    assert_same(sure, [dict(shape, score=1) for shape in TRUTH], overlap, score=0.5)


def save_with_detour(path, *steps):
    """The sample, with these operators and their constants put behind its first convolution."""
    import onnx  # not above, since the GPU tests use this module on a Python without it

    model = onnx.load(MODEL)
    conv = next(node for node in model.graph.node if node.op_type == "Conv")
    names = [f"detour_{index}" for index in range(len(steps))] + [conv.output[0]]
    conv.output[0] = names[0]
    for (op_type, *numbers), source, result in zip(steps, names, names[1:], strict=False):
        constants = [onnx.numpy_helper.from_array(np.float32(number), f"{op_type}_by") for number in numbers]
        model.graph.initializer.extend(constants)
        inputs = [source, *(constant.name for constant in constants)]
        model.graph.node.append(onnx.helper.make_node(op_type, inputs, [result], f"detour_{op_type}"))
    onnx.save(model, path)


def write_scenes(folder, count):
    """The sample picture, moved about and recoloured, with annotations in COCO's format."""
    folder.mkdir()
    source, images, annotations = np.asarray(Image.open(PICTURE).convert("RGB")), [], []
    for index in range(count):
        left, top = 10 * index, 6 * (index % 5)
        moved = np.pad(source, ((top, 24 - top), (left, 0), (0, 0)), mode="edge")
        Image.fromarray(np.roll(moved, index, axis=2)).save(folder / f"{index:02}.png", compress_level=1)
        images.append({"id": index, "file_name": f"{index:02}.png"})
        for shape in TRUTH:
            x1, y1, x2, y2 = shape["box"]
            box = [x1 + left, y1 + top, x2 - x1, y2 - y1]
            annotations.append(
                {"id": len(annotations) + 1, "image_id": index, "category_id": 10 * shape["class_id"], "bbox": box}
            )
    categories = {10 * shape["class_id"]: shape["label"].title() for shape in TRUTH}
    categories = [{"id": number, "name": name} for number, name in categories.items()]
    return {"images": images, "annotations": annotations, "categories": categories}
