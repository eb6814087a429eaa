"""Bundles for each consumer, and what their originals make of one wide picture with off-centre objects.

Each test module plays its consumer from that program's source, and shares no code with the exporter.
"""

import json
import os
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from PIL import Image
from support import sample

import trtfit
from trtfit import sources
from trtfit.core.steps.gathering import to_detections
from trtfit.graph.emitted import Emitted
from trtfit.sources.hints import Hints
from trtfit.verify.detections import ask_original


class Subject(NamedTuple):
    model: object
    picture: np.ndarray
    names: list
    first_id: int
    expected: list  # the original's detections


def _ssd(shared):
    picture = np.asarray(Image.open(sample.PICTURE).convert("RGB"))
    session = onnxruntime.InferenceSession(sample.MODEL)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(
        zip(
            (name.split(":")[0] for name in names),
            session.run(names, {session.get_inputs()[0].name: picture[None]}),
            strict=True,
        )
    )
    boxes = outputs["detection_boxes"][0][:, [1, 0, 3, 2]] * np.tile(picture.shape[1::-1], 2)
    rows = zip(boxes, outputs["detection_scores"][0], outputs["detection_classes"][0], strict=True)
    expected = [{"box": box, "score": score, "class_id": int(number)} for box, score, number in rows]
    return Subject(sample.MODEL, picture, (sample.FOLDER / "labels.txt").read_text("utf-8").split(), 1, expected)


def _yolo(shared):
    folder = shared / "models" / "darknet_yolo_fastest_1.1"
    expected = json.loads((folder / "reference.json").read_text("utf-8"))["images"]["photos/dog.jpg"]
    picture = np.asarray(Image.open(shared / "photos" / "dog.jpg"))
    return Subject(
        folder / "yolo-fastest-1.1.cfg", picture, (folder / "coco.names").read_text("utf-8").splitlines(), 0, expected
    )


@pytest.fixture(params=[_ssd, _yolo], ids=["ssd", "yolo"])
def subject(request):
    return request.param(None if request.param is _ssd else request.getfixturevalue("shared"))


@pytest.fixture
def letterboxed_yolo(shared):
    """Its file holds no NMS, so the original's answers are its own outputs with trtfit's letterbox and NMS."""
    model, picture = shared / "models/onnx_yolov5n/yolov5n.onnx", np.asarray(Image.open(shared / "photos/dog.jpg"))
    lifted = sources.read(model, Hints())
    (case,) = ask_original(lifted, {"dog": picture}, lifted.detector.selection)
    found = to_detections(case.expected, lifted.detector.input, lifted.detector.classes, *picture.shape[1::-1])
    return Subject(model, picture, list(lifted.detector.classes.names), 0, [each._asdict() for each in found])


@pytest.fixture(scope="session")
def consumer_python():
    """One with Triton's server and Frigate's oldest ONNX Runtime, which both need NumPy 1."""
    if "TRTFIT_TEST_CONSUMER_PYTHON" not in os.environ:
        pytest.skip("needs $TRTFIT_TEST_CONSUMER_PYTHON, a Python as .ci/consumers makes it")
    return os.environ["TRTFIT_TEST_CONSUMER_PYTHON"]


@pytest.fixture
def engine():
    """Stands in for the consumer's TensorRT: runs a graph file, and checks the shapes and types that it declares."""

    def load(path):
        model = ir.from_proto(onnx.load(path))
        run = Emitted(model)

        def infer(feeds):
            outputs = run(feeds)
            for value in model.graph.outputs:
                data = outputs[value.name]
                assert data.dtype == value.dtype.numpy() and data.shape[1:] == tuple(value.shape[1:])
            return outputs

        infer.input = model.graph.inputs[0]
        return infer

    return load


@pytest.fixture
def convert_with_labels(tmp_path):
    def convert(consumer, labels):
        (tmp_path / "names.json").write_text(json.dumps(labels))
        options = {"target": "jetpack-5.1", "consumer": consumer, "labels": tmp_path / "names.json"}
        return trtfit.convert(sample.MODEL, tmp_path / "bundle", **options)

    return convert
