"""Frigate's ONNX detector. Of its model types, `yolonas` takes finished detections and adds no NMS of its own."""

import numpy as np

from ..board.manifest import Manifest
from ..board.spec import InputSpec
from ..detector import Detector
from ..graph.builder import Builder
from ..lower.nms.stage import Detections, Task, step
from ..targets import Target
from .consumer import Consumer, Output, as_float, render, resizing_shortfall

LABELS = "frigate-labels.txt"
_FOLDER = "/config/model_cache/trtfit"


class Frigate(Consumer):
    name = "frigate"
    input_units = "0..1"
    forms = ("plain",)  # it runs the graph in ONNX Runtime, which has no TensorRT plugins
    max_detections = 20

    def check(self, target: Target) -> None:
        """Any target will do."""

    def outputs(self, build: Builder, found: Detections, task: Task, detector: Detector) -> list[Output]:
        size = np.array([[[detector.input.width, detector.input.height] * 2]], np.float32)
        scores = build.reshape(found.scores, 0, found.size, 1)
        classes = build.reshape(as_float(build, found.classes), 0, found.size, 1)
        classes = build.op("Add", classes, build.op("Sub", step(build, scores), 1.0))  # it stops at a class of -1
        corners = build.op("Mul", build.clip(found.boxes, 0, 1), size)
        rows = build.reshape(build.concat([build.op("Mul", scores, 0.0), corners, scores, classes], 2), found.size, 7)
        return [Output(rows, "detections", (found.size, 7), "detection_rows", "0 xyxy score column", "pixels")]

    def files(self, manifest: Manifest, target: Target) -> dict[str, str]:
        # Numbered, or a first label that starts with a number would be taken for one.
        labels = "".join(f"{column} {label}\n" for column, label in enumerate(self.label_lines(manifest)))
        return {
            LABELS: labels,
            "frigate.yml": render("frigate.yml", spec=manifest.input, folder=_FOLDER, labels=LABELS),
        }

    def commands(self, manifest: Manifest, target: Target) -> list[str]:
        return [
            f"docker exec frigate mkdir -p {_FOLDER}",
            f"docker cp model.onnx frigate:{_FOLDER}/ && docker cp {LABELS} frigate:{_FOLDER}/",
            "cat frigate.yml  # put these two blocks into Frigate's config.yml",
            "docker restart frigate",
        ]

    def shortfalls(self, spec: InputSpec, target: Target) -> list[str]:
        notes = resizing_shortfall("Frigate", spec, "bilinear", "half_pixel")
        if spec.fit != "stretch" and spec.width != spec.height:
            notes.append(
                f"Frigate stretches square regions to {spec.width}x{spec.height}, and the model was made for pictures "
                "that keep their aspect: a square --size suits it better"
            )
        return notes
