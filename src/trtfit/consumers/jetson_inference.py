"""jetson-inference's detectNet, and the ros_deep_learning node around it."""

import numpy as np
import onnx_ir as ir

from ..core.bundle.manifest import Batch, Manifest
from ..core.errors import BadInput, Refused
from ..core.spec import InputSpec
from ..detector import Detector
from ..graph.builder import Builder
from ..lower.nms.stage import Detections, Task
from ..targets import Target
from .consumer import Consumer, Output, as_float, render, resizing_shortfall

LABELS = "detectnet-labels.txt"
_PATCH = "# On TensorRT 10, jetson-inference crashes on every model until you rebuild it with its pull request 1925."


class JetsonInference(Consumer):
    name = "jetson-inference"
    input_name = "input_0"
    input_units = "-1..1"
    forms = (*Consumer.forms, "none")
    precision = "fp16"  # as detectNet would build it

    def check(self, target: Target) -> None:
        if target.tensorrt.strongly_typed:
            raise BadInput("jetson-inference is written for TensorRT 7 to 10. Give your board's JetPack as --target.")

    def outputs(self, build: Builder, found: Detections, task: Task, detector: Detector) -> list[Output]:
        """A row for each detection, with its score in its class's column, leaves detectNet nothing to merge."""
        classes = build.reshape(as_float(build, found.classes), 0, found.size, 1)
        columns = np.arange(-1, task.classes, dtype=np.float32)[None, None]
        own = build.op("Relu", build.op("Sub", 1.0, build.op("Abs", build.op("Sub", classes, columns))))
        scores = build.op("Mul", own, build.reshape(found.scores, 0, found.size, 1))
        return self._pair(build, found.boxes, scores, found.size, task)

    def outputs_without_nms(self, build: Builder, boxes: ir.Value, scores: ir.Value, task: Task) -> list[Output]:
        background = build.op("Sub", 1.0, build.reduce_max(scores, 2))
        return self._pair(build, boxes, build.concat([background, scores], 2), task.rows, task)

    def files(self, manifest: Manifest, target: Target) -> dict[str, str]:
        labels = self.label_lines(manifest)
        if "void" in labels:
            raise Refused("detectNet drops every class named 'void'. Rename it in the file given with --labels.")
        launch_files = {
            f"{name}.ros{ros}.launch": render(f"{name}.launch", ros=ros, labels=LABELS, threshold=_threshold(manifest))
            for name in ("detectnet", "detectnet-topic")
            for ros in (1, 2)
        }
        return {LABELS: "".join(f"{_safe_from_synset(label)}\n" for label in ("BACKGROUND", *labels)), **launch_files}

    def commands(self, manifest: Manifest, target: Target) -> list[str]:
        merging = " --clustering=1" if manifest.variants[0].nms != "none" and _has_clustering_flag(target) else ""
        return [
            "python3 trtfit.pyz build",
            *[_PATCH] * _needs_patch(target),
            f"detectnet --model=model.onnx --labels={LABELS} --input-blob=input_0 --output-cvg=scores "
            f"--output-bbox=boxes --threshold={_threshold(manifest)}{merging} csi://0",
            "roslaunch ./detectnet.ros1.launch input:=csi://0  # or this, with ROS 1",
            "ros2 launch ./detectnet.ros2.launch input:=csi://0  # or this, with ROS 2",
            "# For pictures from a topic, launch detectnet-topic.ros1.launch or .ros2.launch with image_topic:=/NAME",
        ]

    def engine(self, batch: Batch, precision: str) -> str:
        # It asks for the fastest precision, which is FP16 on every Jetson, and loads whatever has that name.
        return "model.onnx.1.1.{tensorrt}.GPU.FP16.engine"

    def shortfalls(self, spec: InputSpec, target: Target) -> list[str]:
        stretched = "detectNet stretches every picture, and the model was made for ones that keep their aspect: "
        stretched += f"expect lower scores unless the frames have the shape of {spec.width}x{spec.height}"
        merged = "JetPack 4's detectNet makes one of any two detections that share over 75% of the larger, even of "
        merged += "different classes, and has no --clustering flag to stop it"
        return [
            *[stretched] * (spec.fit != "stretch"),
            *resizing_shortfall("detectNet", spec, "nearest", "asymmetric"),
            *[merged] * (not _has_clustering_flag(target)),
        ]

    def _pair(self, build: Builder, boxes: ir.Value, scores: ir.Value, rows: int, task: Task) -> list[Output]:
        score_shape, box_shape = (1, rows, task.classes + 1), (1, rows, 4)
        return [
            Output(
                build.reshape(scores, *score_shape), "scores", score_shape, "class_scores", "background first", "0..1"
            ),
            Output(build.reshape(boxes, *box_shape), "boxes", box_shape, "detection_boxes", "xyxy", "fraction"),
        ]


def _has_clustering_flag(target: Target) -> bool:
    """It came in July 2022, after the last branch and container for JetPack 4."""
    return target.tensorrt.version >= (8, 4)


def _needs_patch(target: Target) -> bool:
    """Upstream's code for TensorRT 10 uses its execution context before it is set, and misreads the outputs' shapes."""
    return not target.tensorrt.bindings_api


def _threshold(manifest: Manifest) -> str:
    """With a point, or ROS 2 takes it for an integer; and above 0, or the rows of padding would pass."""
    assert manifest.selection
    return np.format_float_positional(max(manifest.selection.score_threshold, 1e-4), trim="0")


def _safe_from_synset(label: str) -> str:
    """It takes nine bytes from an "n" up to a space for an ImageNet synset, and cuts them off; so give it one."""
    data = label.encode()
    return f"n00000000 {label}" if data[:1] == b"n" and data[9:10] == b" " else label
