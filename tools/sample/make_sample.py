"""Train the demo's SSD, and export it the way users do: Object Detection API, then tf2onnx.

Runs on Python 3.7 with the packages in requirements.txt; see README.md.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import shapes
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from object_detection import exporter
from object_detection.builders import model_builder
from object_detection.protos import pipeline_pb2

HERE = Path(__file__).resolve().parent
STEPS = 1500
BATCH = 16
LEARNING_RATE = 0.008
OUTPUTS = "detection_boxes:0,detection_scores:0,detection_classes:0,num_detections:0"


def train(config: pipeline_pb2.TrainEvalPipelineConfig, checkpoint: Path) -> None:
    """Train from random weights on fresh pictures, with the API's own matching and loss."""
    size = config.model.ssd.image_resizer.fixed_shape_resizer.height
    random = np.random.default_rng(0)
    tf.set_random_seed(0)

    pictures = tf.placeholder(tf.float32, [BATCH, size, size, 3])
    boxes = [tf.placeholder(tf.float32, [None, 4]) for _ in range(BATCH)]
    classes = [tf.placeholder(tf.int32, [None]) for _ in range(BATCH)]
    model = model_builder.build(config.model, is_training=True)
    model.provide_groundtruth(boxes, [tf.one_hot(ids - 1, len(shapes.LABELS)) for ids in classes])
    inputs, true_shapes = model.preprocess(pictures)
    loss = tf.add_n(list(model.loss(model.predict(inputs, true_shapes), true_shapes).values()))

    step = tf.train.get_or_create_global_step()
    optimizer = tf.train.AdamOptimizer(tf.train.cosine_decay(LEARNING_RATE, step, STEPS))
    update = tf.group(optimizer.minimize(loss, step), *model.updates())

    threads = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Session(config=threads) as session:
        session.run(tf.global_variables_initializer())
        for number in range(STEPS):
            batch = [shapes.training_picture(random, size) for _ in range(BATCH)]
            feed = {pictures: np.stack([pixels for pixels, _ in batch])}
            for index, (_, truth) in enumerate(batch):
                corners = np.reshape([shape.box for shape in truth], (-1, 4))
                feed[boxes[index]] = corners[:, [1, 0, 3, 2]] / size
                feed[classes[index]] = [shape.class_id for shape in truth]
            value, _ = session.run([loss, update], feed)
            if number % 100 == 0:
                print(f"step {number} of {STEPS}: loss {value:.3f}", flush=True)
        tf.train.Saver().save(session, str(checkpoint))
    tf.reset_default_graph()


def export(config: pipeline_pb2.TrainEvalPipelineConfig, checkpoint: Path, path: Path) -> None:
    """Freeze the checkpoint and convert it, leaving every defect of the exporters in place."""
    folder = checkpoint.parent / "export"
    exporter.export_inference_graph("image_tensor", config, str(checkpoint), str(folder))
    # tf2onnx records its input's path in the model, so give it a relative one.
    command = [sys.executable, "-m", "tf2onnx.convert", "--graphdef", "frozen_inference_graph.pb"]
    command += ["--inputs", "image_tensor:0", "--outputs", OUTPUTS]
    command += ["--opset", "13", "--output", str(path)]
    subprocess.run(command, cwd=folder, check=True)
    onnx.checker.check_model(str(path))


def write_picture(folder: Path) -> None:
    """Write the demo's picture, its true boxes and the labels."""
    picture, truth = shapes.demo_picture()
    picture.save(folder / "picture.png", optimize=True)
    detections = [
        {"box": box, "class_id": class_id, "label": shapes.LABELS[class_id - 1]} for class_id, box, _ in truth
    ]
    rows = ",\n".join(f"  {json.dumps(detection)}" for detection in detections)
    (folder / "truth.json").write_text(f'{{"detections": [\n{rows}\n]}}\n')
    (folder / "labels.txt").write_text("\n".join(shapes.LABELS) + "\n")


def main() -> None:
    """Make the four files of the sample."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder to write the sample to")
    parser.add_argument("--keep", type=Path, help="keep the checkpoint and frozen graph here")
    arguments = parser.parse_args()
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)

    config = pipeline_pb2.TrainEvalPipelineConfig()
    text_format.Parse((HERE / "pipeline.config").read_text(), config)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = (arguments.keep or Path(scratch)).resolve() / "model.ckpt"
        train(config, checkpoint)
        export(config, checkpoint, output / "shapes_ssd.onnx")
    write_picture(output)


if __name__ == "__main__":
    main()
