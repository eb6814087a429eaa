"""Finds the model in what the user gave, and turns down the exports that cannot be converted."""

from itertools import islice
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from ...core.errors import BadInput
from ...graph.files import MAX_BYTES
from .signatures import Kind, kind_of

SAVED_MODEL = "saved_model.pb"
EXPORT = (
    "With the Object Detection API and TensorFlow 2:\n"
    "    python exporter_main_v2.py --input_type image_tensor --pipeline_config_path pipeline.config "
    "--trained_checkpoint_dir CHECKPOINT_FOLDER --output_directory exported\n"
    "With TensorFlow 1:\n"
    "    python export_inference_graph.py --input_type image_tensor --pipeline_config_path pipeline.config "
    "--trained_checkpoint_prefix model.ckpt-STEP --output_directory exported\n"
    "Then convert the folder `exported`."
)

_MAX_DEPTH = 4
_MAX_ENTRIES = 2000
_WRONG_EXPORTS = (
    (
        (b"TFLite_Detection_PostProcess", b"raw_outputs/box_encodings"),
        f"was exported for TensorFlow Lite, whose post-processing TensorFlow cannot run. Export it again. {EXPORT}",
    ),
    ((b"TRTEngineOp",), "has been through TF-TRT. Give the frozen graph or SavedModel from before that step."),
)


def contents(path: Path) -> dict[Path, Kind]:
    """TensorFlow's files at `path`: the file itself, or those in a folder and its SavedModel."""
    if not path.is_dir():
        return {path: kind} if (kind := kind_of(path)) else {}
    for _ in range(_MAX_DEPTH):
        entries = sorted(entry for entry in islice(path.iterdir(), _MAX_ENTRIES) if not entry.name.startswith("."))
        folders = [entry for entry in entries if entry.is_dir()]
        files = [entry for entry in entries if entry.suffix.lower() in (".pb", ".index")]
        if path / SAVED_MODEL not in files:
            files += [folder / SAVED_MODEL for folder in folders] + [path / "checkpoint" / "checkpoint"]
        # A damaged saved_model.pb is still meant as one, and gets the message for that.
        found = {file: Kind.SAVED_MODEL if _is_saved_model(file) else kind_of(file) for file in files}
        if any(found.values()) or len(folders) != 1:
            return {file: kind for file, kind in found.items() if kind}
        path = folders[0]  # archives wrap everything in one folder
    return {}


def model_file(path: Path, shown: Path) -> tuple[Path, Kind]:
    """The one frozen graph or saved_model.pb at `path`, which messages call `shown`."""
    found = contents(path)
    models = {file: kind for file, kind in found.items() if kind in (Kind.FROZEN_GRAPH, Kind.SAVED_MODEL)}
    if not models:
        raise BadInput(f"{shown} {_why_no_model(set(found.values()))}")
    # TensorFlow 1's exporter writes the same model twice.
    preferred = [file for file in models if file.name == "frozen_inference_graph.pb"] or list(models)
    if len(preferred) > 1:
        names = ", ".join(str(file.relative_to(path)) for file in preferred[:6])
        raise BadInput(f"{shown} holds {len(preferred)} TensorFlow models ({names}). Give one of them.")
    file = preferred[0]
    _inspect(file, shown / file.relative_to(path))
    return file, models[file]


def _is_saved_model(file: Path) -> bool:
    return file.name == SAVED_MODEL and file.is_file() and kind_of(file) is not Kind.FROZEN_GRAPH


def _why_no_model(kinds: set[Kind]) -> str:
    if Kind.CHECKPOINT in kinds:
        return f"is a training checkpoint, which lacks the graph for inference. Export it first. {EXPORT}"
    if Kind.TEXT_GRAPH in kinds:
        return f"is a TensorFlow graph as text, which as a rule holds no weights. Give the frozen graph. {EXPORT}"
    return "holds no frozen graph (.pb) and no SavedModel. Unpack it, and give the model inside."


def _inspect(file: Path, shown: Path) -> None:
    """The checks that need not wait for TensorFlow to load."""
    if file.stat().st_size > MAX_BYTES:
        raise BadInput(f"{shown} is larger than 2 GB, the limit for a model.")
    data = file.read_bytes()
    try:
        Empty.FromString(data)
    except DecodeError:
        data = b""
    if not data:
        raise BadInput(f"{shown} is cut off or damaged, or is a Git LFS pointer. Download or export it again.")
    for marks, verdict in _WRONG_EXPORTS:
        if any(mark in data for mark in marks):
            raise BadInput(f"{shown} {verdict}")
